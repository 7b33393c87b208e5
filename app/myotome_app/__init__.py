"""What people touch: the `myotome` command and the window."""
