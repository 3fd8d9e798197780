"""Each file holds the flags of some commands, and calls the code that does the work."""
