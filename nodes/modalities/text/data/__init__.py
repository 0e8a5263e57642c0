"""Corpora, from a user's files to frames of tokens."""
