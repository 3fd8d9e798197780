"""The command line parses flags and prints results, and leaves all logic to the packages below.

`commands` has the commands, `views` prints for the terminal, and `viewer` is the page.
"""
