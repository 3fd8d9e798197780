"""Tell whether two names are one tool's, since APIs differ in which names they take."""

import re

from ...verdicts import Verdict

_MOST_CHARS = 64
"""OpenAI takes no longer name, so a gateway cuts one short and ends it with a hash."""

_KEPT_CHARS = 48
_PUNCTUATION = re.compile(r"[\W_]+")


def weigh_names(sent: tuple[str, str], received: tuple[str, str]) -> Verdict:
    """Each is a namespace and a name. An API with no namespaces gets both in one name."""
    if sent == received:
        return Verdict.EQUIVALENT
    before, after = (_PUNCTUATION.sub("_", "_".join(filter(None, n))) for n in (sent, received))
    if before == after:
        return Verdict.EQUIVALENT if sent[0] or received[0] else Verdict.ALTERED
    lost_its_namespace = sent[1] == received[1] and not (sent[0] and received[0])
    is_long = max(len("__".join(name)) for name in (sent, received)) > _MOST_CHARS
    was_cut = is_long and before[:_KEPT_CHARS] == after[:_KEPT_CHARS]
    return Verdict.ALTERED if lost_its_namespace or was_cut else Verdict.CORRUPTED
