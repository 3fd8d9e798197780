"""Make the calls that a review still lacks. Each answer is gated and saved as it comes."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from ...integrity.diff.alignment import unmatched
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.findings import Finding, read_findings
from ...integrity.rules.rule import Rule
from ..client import CallFailed, Client, Target, a_few_at_a_time, open_shielded_client
from ..prompts import as_quoted_back
from ..source_tree import SourceTree, clean_name
from .culling import cull
from .folder import ReviewFolder
from .job import DraftRequest, Job, verify
from .places import Places
from .state import SEVERITIES, Draft, Dropped, SavedOpinion, Survivor

_AT_A_TIME = 6


class ReviewRun:
    def __init__(self, job: Job, folder: ReviewFolder) -> None:
        self._job, self._folder, self._review = job, folder, folder.review
        self._places = Places(job.subject)
        self._errors: dict[str, str] = {}
        self.missing = [key for key in job.requests if key not in self._review.drafts]

    def finish(self, max_drafts: int, progress: Callable[[int], None]) -> None:
        if self._folder.is_read_only:  # An answer that cannot be saved is not asked for.
            self._errors = dict.fromkeys(self.missing, "the review's folder is read-only")
            self._publish()
            return
        if (count := len(self.missing)) > max_drafts:
            raise InputError(f"that takes {count:,} drafts; review less, or raise --max-drafts")
        # If the process is killed, the reports must already say that the review is incomplete.
        self._publish()
        try:
            asyncio.run(self._ask(progress))
        finally:
            self._publish()
        if len(self._errors) == len(self._job.requests):
            raise InputError(f"no draft came back; {self._review.failures[-len(self._errors)]}")

    def _publish(self) -> None:
        cull(self._review, self._job, self._places, self._errors)
        self._folder.publish()

    async def _ask(self, progress: Callable[[int], None]) -> None:
        async with open_shielded_client(self._job.target, self._job.shield) as client:
            drafts = (self._draft(client, key, progress) for key in self.missing)
            await a_few_at_a_time(_AT_A_TIME, drafts)
            if self._job.verifier_model:
                self._publish()
                verifier = client.using(self._job.verifier_model)
                unsigned = [s for s in self._review.findings if s.sign_off == "unsigned"]
                await a_few_at_a_time(_AT_A_TIME, (self._verify(verifier, s) for s in unsigned))

    async def _draft(self, client: Client, key: str, progress: Callable[[int], None]) -> None:
        job = self._job
        request, tree, rules = job.requests[key], job.subject.tree, job.shield.rules
        try:
            self._review.drafts[key] = await _drafted(client, request, tree, self._places, rules)
        except (CallFailed, Unreadable) as error:
            self._errors[key] = client.target.conceal(str(error))
        else:
            self._folder.save()
        progress(1)

    async def _verify(self, client: Client, survivor: Survivor) -> None:
        """A call that fails leaves no verdict, so the next run tries it again."""
        job, key = self._job, self._job.verdict_key(survivor)
        if key in self._review.verdicts:
            return
        with suppress(CallFailed):
            opinion = await verify(client, job.question_about(survivor))
            if opinion.verdict:
                self._review.verdicts[key] = SavedOpinion(
                    "kept" if opinion.verdict == "keep" else "dropped", opinion.refutation
                )
                self._folder.save()


async def _drafted(
    client: Client, request: DraftRequest, tree: SourceTree, places: Places, rules: Sequence[Rule]
) -> Draft:
    """Raises `CallFailed` or `Unreadable`."""
    answer = await client.ask(request.prompt)
    if answer.truncated:
        raise Unreadable("the answer was cut short")
    drafted, file = Draft(), request.excerpt.file
    originals = _replaced_lines(request.message, rules)
    for finding in (_completed(finding, request) for finding in read_findings(answer.text)):
        if originals:
            lines = (originals.get(line.strip(), line) for line in finding.quote.split("\n"))
            finding = msgspec.structs.replace(finding, quote="\n".join(lines))
        ruling = tree.rule_on(finding, "trimmed")
        survivor = places.pin(finding, ruling) if ruling.accepted else None
        is_in_scope = survivor and request.excerpt.covers(survivor.lines)
        if request.excerpt.rows and not is_in_scope and _names(finding, ruling.file, file):
            survivor = places.pin_to_deleted_lines(finding, request.excerpt) or survivor
        if survivor:
            survivor.finding = _concealed(survivor.finding, client.target)
            drafted.passed.append(survivor)
        else:
            reason = client.target.conceal(ruling.reason)
            drafted.dropped.append(Dropped("gate", reason, _concealed(finding, client.target)))
    return drafted


def _replaced_lines(message: str, rules: Sequence[Rule]) -> dict[str, str]:
    """Nothing restores a plain replacement, so map each line that has one to the file's own."""
    own, read = message.split("\n"), as_quoted_back(message, rules).split("\n")
    originals: dict[str, str] = {}
    for was, now in unmatched(own, read):
        originals |= {read[j].strip(): own[i] for i, j in zip(was, now, strict=False)}
    return {line: original for line, original in originals.items() if line}


def _completed(finding: Finding, request: DraftRequest) -> Finding:
    severity = str(finding.severity).lower()
    return msgspec.structs.replace(
        finding,
        file=finding.file or request.excerpt.file,
        category=request.lens,
        severity=severity if severity in SEVERITIES else "medium",
    )


def _names(finding: Finding, resolved: str | None, file: str) -> bool:
    return file in (resolved, clean_name(finding.file).as_posix())


def _concealed(finding: Finding, target: Target) -> Finding:
    texts = {name: getattr(finding, name) for name in ("quote", "claim", "missing", "reasoning")}
    masked = {name: target.conceal(text) for name, text in texts.items() if text}
    return msgspec.structs.replace(finding, file=target.conceal(finding.file), **masked)
