"""The commands that carry a batch through the nodes, and the context in which they run."""
