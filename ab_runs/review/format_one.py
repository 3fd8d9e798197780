"""Convert a review of format 1, which saved no anchors, and its drafts only as one outcome.

Nothing else reads that format. The original is kept as review.v1.json, because only a run with its
fingerprint can tell which drafts the outcome stands for, and it need not be the next run.
"""

import hashlib

from ...integrity.evidence.findings import Finding
from .job import Job
from .places import anchor_from_its_quote
from .reviewed_code import Excerpt
from .state import VERSION, Draft, Review, SavedOpinion, Survivor


def convert(review: Review, original: Review | None, job: Job) -> None:
    """A review that an earlier release took to format 2 may still have findings with no anchor."""
    review.version = VERSION
    if original and original.fingerprint == _fingerprint(job):
        _adopt_answers(review, original, job)
    drafted = [survivor for draft in review.drafts.values() for survivor in draft.passed]
    for draft in review.drafts.values():
        draft.is_merged |= any(survivor.anchor is None for survivor in draft.passed)
    for survivor in (*review.findings, *review.set_aside, *drafted):
        survivor.anchor = survivor.anchor or anchor_from_its_quote(survivor)


def _adopt_answers(review: Review, older: Review, job: Job) -> None:
    """The outcome stands for every draft that did not fail."""
    drafts = {
        key: Draft()
        for key, request in job.requests.items()
        if _was_shown(request.excerpt)
        and not any(failure.startswith(f"{request.label}: ") for failure in older.failures)
    }
    if not drafts:
        return

    def draft_of(finding: Finding) -> Draft:
        def fit(key: str) -> tuple[int, ...]:
            (file, first, *_), lens, _ = job.requests[key]
            return (
                file == finding.file,
                lens == finding.category,
                first <= (finding.line or 1),
                first,
            )

        return drafts[max(drafts, key=fit)]

    for survivor in older.findings:
        draft_of(survivor.finding).passed.append(Survivor(survivor.finding, survivor.ruling))
        if survivor.verification != "not asked":
            opinion = SavedOpinion(survivor.verification)
            review.verdicts.setdefault(job.verdict_key(survivor), opinion)
    for dropped in older.dropped:
        draft_of(dropped.finding).dropped.append(dropped)
    review.drafts = drafts | review.drafts


def _was_shown(excerpt: Excerpt) -> bool:
    """Format 1 passed over a file that a diff deleted or emptied."""
    return bool(excerpt.text.strip() or not excerpt.rows)


def _fingerprint(job: Job) -> str:
    """Format 1 hashed the `repr` of its classes, so this spells them as they were then."""
    target = job.target
    spelled_target = (
        f"Target(base_url={target.base_url!r}, model={target.model!r}, api={target.api!r},"
        f" api_key_env={target.api_key_env!r}, sampling={dict(target.sampling)!r},"
        f" stream={target.stream!r}, schema={target.schema!r})"
    )
    excerpts = ", ".join(
        f"Excerpt(file={e.file!r}, first_line={e.first_line}, text={e.text!r}, scope={e.scope!r})"
        for e in job.subject.excerpts
        if _was_shown(e)
    )
    spelled = (
        f"Job(target={spelled_target}, excerpts=[{excerpts}], lenses={job.lenses!r},"
        f" match={job.match!r}, verifier_model={job.verifier_model!r},"
        f" conventions={job.conventions!r})"
    )
    return hashlib.sha256(spelled.encode()).hexdigest()
