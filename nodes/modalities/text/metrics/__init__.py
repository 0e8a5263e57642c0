"""Scores of a decoded sentence."""
