"""Each command has a file here, which holds its flags and calls the code that does the work.

A command may use any other package. It imports them only when it runs, which keeps `--help` quick.
"""
