"""Each file holds the flags of some commands, and calls the code that does the work.

A command may use any other package. It imports them only when it runs, which keeps `--help` quick.
"""
