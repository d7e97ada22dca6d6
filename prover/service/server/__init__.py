"""The daemon: its routes, job store and scheduler."""
