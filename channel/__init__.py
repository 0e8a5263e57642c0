"""Radio physics as pure functions, and the process that applies them."""
