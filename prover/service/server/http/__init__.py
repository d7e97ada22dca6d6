"""The daemon's HTTP server: its routes and its status page."""
