"""The daemon's HTTP door: its routes and its status page."""
