"""What a page is asked for, in its URL."""

from collections.abc import Mapping, Sequence

from ....integrity.rules.rule import Rule
from ....integrity.scrubbing.dry_run import spellings_of
from ....proxy.ledger.needles import places_in_any_case
from ..blocks import Places

Query = Mapping[str, str]
Values = dict[str, object]


def places_asked_for(query: Query, rules: Sequence[Rule]) -> Places | None:
    text = query.get("text", "").strip()
    return places_in_any_case(spellings_of(text, rules)) if text else None


def number_in(query: Query, name: str) -> int | None:
    return int(digits[:18]) if (digits := query.get(name, "")).isdecimal() else None
