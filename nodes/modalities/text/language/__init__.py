"""The counted language model, and the search for a sentence's posterior under it."""
