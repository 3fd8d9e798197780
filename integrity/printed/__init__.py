"""Tell source from data in what a tool printed, or in a file that was attached.

`origins` says what a call or a file's name promises. `sections` cuts a text into stretches of one
kind, and `recognition` finds those that nothing names. `fields` finds the keys and values of data.
Data must be recognised positively: whatever is still in doubt is source.
"""
