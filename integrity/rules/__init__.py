"""A rule looks for words, a pattern or a preset, and this package finds them.

A matcher finds ranges in a text and knows nothing about code, JSON or any API. Each one searches a
plain view of the text, and reports ranges of the text as it was given. This package may use
`jsontext` and the loose files of `integrity`.
"""
