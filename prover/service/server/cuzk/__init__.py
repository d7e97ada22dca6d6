"""The daemon's gRPC server, which answers as cuzk's daemon does, so that Curio can use it."""
