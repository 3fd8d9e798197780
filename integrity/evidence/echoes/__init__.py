"""Learn from what a reply quotes what its model was shown.

An echo is a line of code that a reply repeats from its request. An anchor is the text that an edit
must find. A slip is an echo in which one word went missing, was replaced or was escaped. One slip
means nothing, because a proposed fix looks the same, so `suspicion` adds them up.

`reader` finds the quotes, `sent_lines` holds the request, and `comparison` sets one beside the
other.
"""
