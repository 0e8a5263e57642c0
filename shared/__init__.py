"""What all processes agree on: scenarios, the wire, text, metrics and the run directory."""
