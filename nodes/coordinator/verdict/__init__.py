"""From a run's stored evidence to one status for each scheme. Missing evidence never passes."""
