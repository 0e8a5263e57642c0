"""What a node needs to run networks: a device, an optimiser, and models built from messages."""
