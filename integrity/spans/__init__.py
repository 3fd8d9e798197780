"""Find the code in a text. The result is deterministic, takes linear time and needs no LLM.

`finder` runs the layers. Those of `delimited`, `layouts` and `fragments` know code by its marks,
and `line_model` scores lines that have none. This package may use `rules` and `jsontext`, and knows
nothing about any API.
"""

from .finder import NAME_LAYER, Span, code_at, find_spans

__all__ = ["NAME_LAYER", "Span", "code_at", "find_spans"]
