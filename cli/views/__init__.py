"""Print each command's result on a terminal.

A view prints what a command hands it. It may read any lower package's values, and knows no flags.
"""
