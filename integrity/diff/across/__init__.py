"""Compare a payload with its translation into another API, by their transcripts.

What is carried faithfully is `equivalent`. Content that is lost or changed is `corrupted` if the
other API has a place for it, and otherwise `altered`, as a changed setting is. Content that hopdiff
cannot read on one side is `unverified`, because what was not compared cannot be `equivalent`.

`translation` compares two APIs. `wrappings` compares field by field, for two payloads of one API or
of a form that only wraps it. This folder may use the loose files of `diff` and of `dialects`, and
knows no API by name.
"""
