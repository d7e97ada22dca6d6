"""The daemon's gRPC door, which answers as cuzk's daemon does, so that Curio can use it."""
