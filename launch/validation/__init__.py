"""Checks of a scenario and its plug-ins before a run."""
