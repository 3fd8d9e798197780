"""Each layer finds one kind of code by its marks, as a function from a text to ranges.

A layer runs in linear time. It may use `tokens`, `vocabulary` and the package `rules`, and knows of
no other layer.
"""
