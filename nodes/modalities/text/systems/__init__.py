"""The built-in systems for text."""
