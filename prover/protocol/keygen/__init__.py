"""Making keys: a one-party setup, and the work on long vectors that ceremonies and derived keys share with it."""
