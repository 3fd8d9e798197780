"""Apply rules to a request, outside its code, and prove that nothing else changed.

`body` finds the texts of a request, and `text` decides on each match. `guard` is a second opinion
on the span finder, and `splice_check` is one on the splicer, so neither may share code with what
it checks. This package may use `dialects`, `spans`, `rules`, `redaction` and `jsontext`.
"""
