"""Other retrieval programs, run on the same pictures."""
