"""From image files to a prepared dataset."""
