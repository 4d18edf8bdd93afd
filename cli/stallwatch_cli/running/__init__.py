"""What `run` and `compare` need: the watched command, and the files around it."""
