"""Stored scores, and what follows from the links: costs, bounds and certificates."""
