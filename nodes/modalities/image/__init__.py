"""Images: their files, scores, systems and attacks."""
