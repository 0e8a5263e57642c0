"""Runs whose nodes are on several machines."""
