"""The process that schedules training, scores receivers and keeps the run directory."""
