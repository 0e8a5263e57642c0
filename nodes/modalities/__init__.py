"""Kinds of data, each with its dataset, metrics, systems and attacks."""
