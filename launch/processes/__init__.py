"""Starting and supervising local processes."""
