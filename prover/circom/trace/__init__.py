"""Tracing circom's module into a witness program, by running it with unknown inputs."""
