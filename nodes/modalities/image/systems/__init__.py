"""The built-in systems for images."""
