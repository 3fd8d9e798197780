"""Make the calls that a review still lacks. Each answer is gated and saved as it comes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ...integrity.diff.alignment import unmatched
from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.findings import Finding, read_findings
from ...integrity.rules.rule import Rule
from ..client import CallFailed, Client, a_few_at_a_time, open_shielded_client
from ..prompts import as_quoted_back
from ..shield import reworded
from ..source_tree import clean_name
from .culling import cull
from .folder import ReviewFolder
from .job import DraftRequest, Job, verify
from .places import Places
from .state import SEVERITIES, Draft, Dropped, SavedOpinion, Survivor

_AT_A_TIME = 6
_MAY_HOLD_A_KEY = ("file", "quote", "claim", "missing", "reasoning")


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
        request = self._job.requests[key]
        try:
            answer = await client.ask(request.prompt)
            if answer.truncated:
                raise Unreadable("the answer was cut short")
            self._review.drafts[key] = self._gated(answer.text, request, client.target.conceal)
        except (CallFailed, Unreadable) as error:
            self._errors[key] = client.target.conceal(str(error))
        else:
            self._folder.save()
        progress(1)

    def _gated(self, answer: str, request: DraftRequest, conceal: Callable[[str], str]) -> Draft:
        draft, excerpt, places = Draft(), request.excerpt, self._places
        for finding in _findings_in(answer, request, self._job.shield.rules):
            ruling = self._job.subject.tree.rule_on(finding, "trimmed")
            survivor = places.pin(finding, ruling) if ruling.accepted else None
            is_in_scope = survivor and excerpt.covers(survivor.lines)
            names_it = excerpt.file in (ruling.file, clean_name(finding.file).as_posix())
            if excerpt.rows and names_it and not is_in_scope:
                survivor = places.pin_to_deleted_lines(finding, excerpt) or survivor
            shown = reworded(survivor.finding if survivor else finding, _MAY_HOLD_A_KEY, conceal)
            if survivor:
                draft.passed.append(replace(survivor, finding=shown))
            else:
                draft.dropped.append(Dropped("gate", conceal(ruling.reason), shown))
        return draft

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


def _findings_in(answer: str, request: DraftRequest, rules: Sequence[Rule]) -> Iterator[Finding]:
    """Nothing restores a plain replacement, so a line that has one is mapped to the file's own."""
    own, read = request.message.split("\n"), as_quoted_back(request.message, rules).split("\n")
    pairs = (pair for was, now in unmatched(own, read) for pair in zip(was, now, strict=False))
    originals = {line: own[i] for i, j in pairs if (line := read[j].strip())}
    for finding in read_findings(answer):
        lines = (originals.get(line.strip(), line) for line in finding.quote.split("\n"))
        severity = str(finding.severity).lower()
        yield replace(
            finding,
            file=finding.file or request.excerpt.file,
            quote="\n".join(lines),
            category=request.lens,
            severity=severity if severity in SEVERITIES else "medium",
        )
