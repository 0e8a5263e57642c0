"""The neural networks, and how they learn."""
