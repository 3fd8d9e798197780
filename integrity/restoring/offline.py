"""Use stand-ins with no proxy: restore a reply, or spell a quote as the ledger has it."""

from collections.abc import Sequence

from ..dialects.inference import endpoint_for
from ..dialects.registry import Api
from ..edits import apply_edits
from ..errors import InputError
from ..jsontext.unicode import well_formed
from ..rules.rule import Rule
from ..scrubbing.body import Scrubbed
from ..scrubbing.dry_run import dry_run
from ..scrubbing.text import find_matches, merged, replaced
from .restorer import Restorer
from .scope import Restorable, Scope
from .tokens import Tokens


def restore(reply: str, request: str, rules: Sequence[Rule], *, api: Api | None = None) -> str:
    """Return the reply with the values that `scrub` took out of `request` put back.

    `request` is the text as it was before `scrub`. With `api` it is a request body, and `reply` is
    a reply's body or a whole stream. Raises `InputError` if a tool call holds a stand-in whose
    value is not known.
    """
    run, restorable = dry_run(request, rules, api), Restorable(rules)
    if not restorable.labels:
        return reply
    if api is None:
        return apply_edits(reply, Tokens(restorable.labels, run.stand_ins.get).edits_in(reply))
    endpoint = endpoint_for(request.encode(), api)
    scope = Scope(restorable, endpoint, Scrubbed(run.output.encode(), stand_ins=run.stand_ins))
    restorer = Restorer(scope.tokens, endpoint.dialect)
    restored = restorer.feed(reply.encode()) + restorer.close()
    if restorer.stopped_at:
        raise InputError(f"a tool call holds the stand-in {restorer.stopped_at}, which is unknown")
    return restored.decode()


def spellings_of(quote: str, rules: Sequence[Rule]) -> list[str]:
    """A stored body has stand-ins in its prose, and values in the code that was sent on."""
    return list(dict.fromkeys([with_stand_ins(quote, rules), quote]))


def with_stand_ins(quote: str, rules: Sequence[Rule]) -> str:
    """Give every match its stand-in. In a short quote nothing tells code from prose."""
    matches = merged(find_matches(quote := well_formed(quote), rules))
    return apply_edits(quote, replaced(quote, (m for m in matches if m.rule.stand_ins)).edits)
