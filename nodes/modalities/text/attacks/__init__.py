"""Attacks that use a model of the language."""
