"""From a scenario to its stages."""
