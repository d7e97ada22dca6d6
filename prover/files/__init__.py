"""Reading large files, and writing outputs whole."""
