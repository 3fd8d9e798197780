"""Apply rules to a request, outside its code, and prove that nothing else changed.

`body` finds the texts of a request, and `fields` hands each to `decisions` if it is prose, to
`output` if a tool printed it, and to `masking` if the model wrote it. `guard` is a second opinion
on the span finder, and `splice_check` is one on the splicer, so neither may share code with what it
checks. This package may use `printed`, `dialects`, `spans`, `rules`, `redaction` and `jsontext`.
"""
