"""Check each cited claim of an answer against its sources, by its words and numbers.

`markers` knows the styles of citation, and `answer` says which words each marker stands for.
`sentences`, `numbers` and `wording` read a claim and a source in the same way. `source` finds the
passages that a claim may rest on, `figures` holds its numbers against them, and `support` rules.

Every step takes linear time, whatever the input. A true paraphrase can fail.
"""

from .support import DEFAULT_THRESHOLD, Citations, Claim, check_citations

__all__ = ["DEFAULT_THRESHOLD", "Citations", "Claim", "check_citations"]
