"""Development keys."""
