"""The command line, process supervision, the dashboard and the report."""
