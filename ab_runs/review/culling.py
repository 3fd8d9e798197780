"""Work out a review's findings from its drafts, verdicts and sign-offs, without a call.

Every signed finding ends up in `findings` or in `set_aside`. No model can drop one, whether by
leaving it out of a new draft or by refuting it.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from ...integrity.evidence.citations.wording import stems_of
from ...integrity.evidence.quotes import Match
from ...proxy.times import timestamp
from .job import Job
from .places import Places
from .state import OUT_OF_SCOPE, SEVERITIES, Dropped, Review, SavedOpinion, Survivor

# Any finding may have these words, so sharing them says nothing.
_COMMON = stems_of(
    """possible possibly potential potentially likely code line variable value function method call
    cause lead result issue problem bug error use used here missing about after any because before
    both can could each how if into may might more most must or should so some such than then too up
    very what when where while why will with would"""
)
_stems = lru_cache(maxsize=4096)(stems_of)
_said = attrgetter("finding.category", "finding.claim")
_identity = attrgetter("stage", "finding")


def cull(review: Review, job: Job, places: Places, errors: Mapping[str, str]) -> None:
    """`errors` says why a draft is missing."""
    standing, review.set_aside = _signed_findings(review, job, places)
    drafts = [review.drafts[key] for key in job.requests if key in review.drafts]
    culling = _Culling(job, places, standing)
    culling.dropped += [dropped for draft in drafts for dropped in draft.dropped]
    passed = [(survivor, draft.is_merged) for draft in drafts for survivor in draft.passed]
    for survivor, is_merged in sorted(passed, key=lambda drafted: _rank(drafted[0])):
        culling.consider(survivor, is_merged)
    review.findings = sorted(culling.upheld(review.verdicts), key=_rank)
    review.dropped = _with_history(culling.dropped, review.dropped)
    review.failures = job.subject.mismatches + [
        f"{request.label}: {errors.get(key, 'the run ended before this draft came')}"
        for key, request in job.requests.items()
        if key not in review.drafts
    ]
    review.fingerprint, review.skipped = job.fingerprint, job.subject.skipped


def _rank(survivor: Survivor) -> int:
    severity = survivor.finding.severity
    return SEVERITIES.index(severity if severity in SEVERITIES else "medium")


def _signed_findings(
    review: Review, job: Job, places: Places
) -> tuple[list[Survivor], list[Survivor]]:
    """Return those whose lines are under review, and the others."""
    standing, aside = list[Survivor](), list[Survivor]()
    for signed in review.signed:
        moved = places.follow(signed) if signed.finding.file in job.subject.by_file else None
        if moved and _is_under_review(moved, job):
            standing.append(moved)
        else:
            aside.append(moved or signed)
    return standing, aside


def _is_under_review(survivor: Survivor, job: Job) -> bool:
    file = survivor.finding.file
    return survivor.quotes_deleted_lines or job.subject.covers(file, survivor.lines)


class _Culling:
    def __init__(self, job: Job, places: Places, signed: list[Survivor]) -> None:
        self._job, self._places, self._signed = job, places, signed
        self.dropped = list[Dropped]()

        self._drafted: dict[int, Survivor] = {}
        """The drafted findings that have survived so far, keyed by `id()`, in draft order."""

        self._by_file: dict[str, list[Survivor]] = defaultdict(list)
        for survivor in signed:
            self._by_file[survivor.finding.file].append(survivor)

    def consider(self, drafted: Survivor, is_merged: bool) -> None:
        survivor = self._places.follow(drafted)
        if survivor is None:
            self.dropped.append(Dropped("gate", "the quote has left the file", drafted.finding))
        elif reason := self._looseness(survivor):
            self.dropped.append(Dropped("gate", reason, survivor.finding))
        elif not _is_under_review(survivor, self._job):
            self.dropped.append(Dropped("scope", OUT_OF_SCOPE, survivor.finding))
        elif twin := self._twin_of(survivor, is_merged):
            if id(twin) in self._drafted or _said(twin) != _said(survivor):
                reason = f"it repeats a finding under {twin.finding.category}"
                self.dropped.append(Dropped("duplicate", reason, survivor.finding))
            self._drafted[id(twin)] = twin
        else:
            self._by_file[survivor.finding.file].append(survivor)
            self._drafted[id(survivor)] = survivor

    def upheld(self, verdicts: Mapping[str, SavedOpinion]) -> Iterator[Survivor]:
        for survivor in (self._drafted | {id(s): s for s in self._signed}).values():
            if survivor.sign_off == "unsigned" and self._job.verifier_model:
                verdict = verdicts.get(self._job.verdict_key(survivor), SavedOpinion("unverified"))
                if verdict.verification == "dropped":
                    self.dropped.append(Dropped("verifier", verdict.refutation, survivor.finding))
                    continue
                survivor.verification = verdict.verification
            yield survivor

    def _looseness(self, survivor: Survivor) -> str | None:
        """Return the reason if the quote fails a stricter `--match` than `trimmed`.

        Drafts are always gated as `trimmed`, so that a change of `--match` needs no new ones.
        """
        if self._job.match == "trimmed" or survivor.ruling.match is Match.EXACT:
            return None
        ruling = self._job.subject.tree.rule_on(survivor.finding, self._job.match)
        return None if ruling.accepted else ruling.reason

    def _twin_of(self, survivor: Survivor, is_merged: bool) -> Survivor | None:
        twins = [s for s in self._by_file[survivor.finding.file] if _repeats(survivor, s)]
        same = [twin for twin in twins if _said(twin) == _said(survivor)]
        return next(iter(same if same or is_merged else twins), None)


def _with_history(latest: list[Dropped], before: list[Dropped]) -> list[Dropped]:
    """Keep every drop once, in the order in which they were first seen."""
    current = {_identity(dropped): dropped for dropped in latest}
    kept = [replace(dropped, earlier=_identity(dropped) not in current) for dropped in before]
    known, now = set(map(_identity, before)), timestamp(time.time())
    return kept + [replace(d, first_seen=now) for key, d in current.items() if key not in known]


def share_lines(one: Survivor, other: Survivor) -> bool:
    return (
        one.finding.file == other.finding.file
        and one.quotes_deleted_lines == other.quotes_deleted_lines
        and one.lines.start < other.lines.stop
        and other.lines.start < one.lines.stop
    )


def _repeats(one: Survivor, other: Survivor) -> bool:
    """Most of the telling words of the shorter claim must be in the other.

    In doubt, two findings are kept apart. An extra sign-off costs one keystroke, but a rejection
    that was carried over to a different claim would hide a defect.
    """
    if not share_lines(one, other):
        return False
    if _stems(one.finding.claim) == _stems(other.finding.claim):
        return True
    untelling = _COMMON | _stems(one.finding.quote) | _stems(other.finding.quote)
    ours, theirs = (_stems(survivor.finding.claim) - untelling for survivor in (one, other))
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))
