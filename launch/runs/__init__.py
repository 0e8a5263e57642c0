"""Creating, amending and continuing runs."""
