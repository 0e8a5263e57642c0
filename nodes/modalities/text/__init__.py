"""The text modality: sentences as frames of tokens."""
