"""Alice, the receivers and the coordinator."""
