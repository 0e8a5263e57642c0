"""Using a finished run's networks."""
