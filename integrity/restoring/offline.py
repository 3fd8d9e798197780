"""Use stand-ins with no proxy: restore a reply, or spell a quote as the ledger has it."""

from collections.abc import Sequence

from ..dialects.inference import endpoint_for
from ..dialects.registry import Api
from ..edits import Edit, apply_edits
from ..jsontext.unicode import well_formed
from ..rules.rule import Rule
from ..scrubbing.dry_run import dry_run
from ..scrubbing.text import find_matches, merged
from .restorer import Restorer
from .tokens import Tokens


def restore(reply: str, request: str, rules: Sequence[Rule], *, api: Api | None = None) -> str:
    """Return the reply with the values that `scrub` took out of `request` put back.

    `request` is the text as it was before `scrub`. With `api` it is a request body, and `reply` is
    a reply's body or a whole stream.
    """
    stand_ins = dry_run(request, rules, api).stand_ins
    if not stand_ins:
        return reply
    if api is None:
        return apply_edits(reply, Tokens(stand_ins).edits_in(reply))
    endpoint = endpoint_for(request.encode(), api)
    in_json = endpoint.read(request.encode(), "request").asks_for_json
    restorer = Restorer(stand_ins, endpoint.dialect, answers_in_json=in_json)
    return (restorer.feed(reply.encode()) + restorer.close()).decode()


def spellings_of(quote: str, rules: Sequence[Rule]) -> list[str]:
    """A stored body has stand-ins in its prose, and values in the code that was sent on."""
    return list(dict.fromkeys([with_stand_ins(quote, rules), quote]))


def with_stand_ins(quote: str, rules: Sequence[Rule]) -> str:
    """Give every match its stand-in. In a short quote nothing tells code from prose."""
    edits = [
        Edit(rule.name, start, end, rule.stand_ins.token_for(well_formed(quote[start:end])))
        for rule, start, end in merged(find_matches(well_formed(quote), rules))
        if rule.stand_ins
    ]
    return apply_edits(quote, edits)
