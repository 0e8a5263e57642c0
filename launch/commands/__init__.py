"""The subcommands. Each imports what it needs when called, so that the light ones start fast."""
