"""Check what a model said against what it was given, without asking a model.

`quotes` finds a quote in a text, and every check goes through it. `findings`, `quoted` and
`passages` read the texts. `gate` and `free_answers` hold an answer against files, and
`causes` says where on its way a quote came into being. The quote watch uses `misquotes`, and
`slips`, which `suspicion` adds up, because one slip looks the same as a proposed fix.
"""
