"""Take excerpts through drafting and culling, to the findings that are left for a person."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import msgspec
from rapidfuzz import fuzz

from ...integrity.dialects.prompts import Prompt
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.findings import Finding, read_findings
from ...integrity.evidence.gate import Strictness
from ...integrity.redaction.credentials import without_secrets
from ..calls import schemas
from ..calls.client import CallFailed, Client, Target, open_client
from ..prompts import fenced, prompt
from ..source_tree import SourceTree
from .excerpts import Excerpt
from .state import Dropped, Review, Survivor, load_review
from .verifier import verify

SEVERITIES = ("critical", "high", "medium", "low")
_AT_A_TIME = 6
_SAME_CLAIM = 75
_FINDING = schemas.finding(severity=schemas.choice(*SEVERITIES), reasoning=schemas.text(240))
_SCHEMA = schemas.record(findings={"type": "array", "items": _FINDING, "maxItems": 5})


@dataclass(frozen=True)
class Job:
    target: Target
    excerpts: Sequence[Excerpt]
    lenses: Sequence[str]
    match: Strictness = "trimmed"

    verifier_model: str | None = None
    conventions: str = ""

    @property
    def drafts(self) -> int:
        return len(self.excerpts) * len(self.lenses)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()


def resume_or_draft(
    job: Job, tree: SourceTree, folder: Path, max_drafts: int, progress: Callable[[int], None]
) -> Review:
    if not job.excerpts:
        raise InputError("there is nothing to review; name files or folders, or give --diff")
    earlier = load_review(folder)
    if earlier and earlier.fingerprint == job.fingerprint and not earlier.failures:
        return earlier
    if job.drafts > max_drafts:
        raise InputError(f"that takes {job.drafts:,} drafts; review less, or raise --max-drafts")
    review = asyncio.run(_draft_all(job, tree, earlier, progress))
    review.save(folder)
    return review


async def _draft_all(
    job: Job, tree: SourceTree, earlier: Review | None, progress: Callable[[int], None]
) -> Review:
    review = Review(fingerprint=job.fingerprint, findings=[], dropped=[], failures=[])
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def draft(client: Client, excerpt: Excerpt, lens: str) -> list[Finding]:
        async with slots:
            try:
                return await _draft(client, excerpt, lens)
            except (CallFailed, Unreadable) as error:
                review.failures.append(f"{excerpt.file}:{excerpt.first_line}, {lens}: {error}")
                return []
            finally:
                progress(1)

    async def doubt(client: Client, survivor: Survivor) -> None:
        async with slots:
            await _verify(client, job, tree, survivor, review)

    async with open_client(job.target) as client:
        wanted = list(product(job.excerpts, job.lenses))
        drafts = await asyncio.gather(*(draft(client, *pair) for pair in wanted))
        if len(review.failures) == len(wanted):
            raise InputError(f"no draft came back; {review.failures[0]}")
        findings = [finding for found in drafts for finding in found]
        for finding in sorted(findings, key=lambda f: SEVERITIES.index(str(f.severity))):
            _cull(finding, job, tree, review)
        if job.verifier_model:
            verifier = client.using(job.verifier_model)
            await asyncio.gather(*(doubt(verifier, survivor) for survivor in list(review.findings)))
    signed = {_identity(s): s.sign_off for s in (earlier.findings if earlier else ())}
    for survivor in review.findings:
        survivor.sign_off = signed.get(_identity(survivor), "unsigned")
    return review


async def _draft(client: Client, excerpt: Excerpt, lens: str) -> list[Finding]:
    heading = excerpt.file + (f", from line {excerpt.first_line}" if excerpt.first_line > 1 else "")
    system = f"{prompt(f'lens-{lens}')}\n{prompt('review')}"
    answer = await client.ask(Prompt([fenced(heading, excerpt.text)], system, schema=_SCHEMA))
    if answer.truncated:
        raise Unreadable("the answer was cut short")
    return [
        msgspec.structs.replace(
            finding,
            file=finding.file or excerpt.file,
            category=lens,
            severity=severity
            if (severity := str(finding.severity).lower()) in SEVERITIES
            else "medium",
        )
        for finding in read_findings(answer.text)
    ]


def _cull(finding: Finding, job: Job, tree: SourceTree, review: Review) -> None:
    ruling = tree.rule_on(finding, job.match)
    lines = range(ruling.line or 0, (ruling.last_line or 0) + 1)
    scopes = (excerpt.scope for excerpt in job.excerpts if excerpt.file == ruling.file)
    finding = msgspec.convert(without_secrets(msgspec.to_builtins(finding)), Finding)
    if not ruling.accepted:
        review.dropped.append(Dropped("gate", ruling.reason, finding))
    elif not any(line in scope for scope in scopes for line in lines):
        review.dropped.append(Dropped("scope", "those lines are not under review", finding))
    elif twin := next(
        (s for s in review.findings if _repeats(finding, ruling.file, lines, s)), None
    ):
        reason = f"it repeats a finding under {twin.finding.category}"
        review.dropped.append(Dropped("duplicate", reason, finding))
    else:
        placed = msgspec.structs.replace(finding, file=ruling.file, line=ruling.line)
        review.findings.append(Survivor(placed, ruling))


def _repeats(finding: Finding, file: str | None, lines: range, kept: Survivor) -> bool:
    theirs = range(kept.ruling.line or 0, (kept.ruling.last_line or 0) + 1)
    likeness = fuzz.token_set_ratio(finding.claim.lower(), kept.finding.claim.lower())
    return (
        file == kept.ruling.file
        and any(line in theirs for line in lines)
        and likeness >= _SAME_CLAIM
    )


async def _verify(
    client: Client, job: Job, tree: SourceTree, survivor: Survivor, review: Review
) -> None:
    survivor.verification = "unverified"
    with suppress(CallFailed):
        source = tree.read(survivor.finding.file)[1]
        opinion = await verify(client, survivor.finding, source, job.conventions)
        if opinion.verdict == "keep":
            survivor.verification = "kept"
        elif opinion.verdict == "drop":
            review.findings.remove(survivor)
            review.dropped.append(Dropped("verifier", opinion.refutation, survivor.finding))


def _identity(survivor: Survivor) -> tuple[str, str, str]:
    return survivor.finding.file, survivor.finding.quote, survivor.finding.claim
