"""The coordinator's connections to the nodes."""
