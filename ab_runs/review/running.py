"""Make the calls that a review still lacks. Each answer is saved as it comes."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress

from ...integrity.errors import InputError, Unreadable
from ..calls.client import CallFailed, Client, open_shielded_client
from .culling import cull
from .drafting import draft
from .folder import ReviewFolder
from .format_one import adopt_answers
from .job import Job
from .places import Places
from .state import SavedOpinion, Survivor
from .verifier import verify

_AT_A_TIME = 6


class ReviewRun:
    def __init__(self, job: Job, folder: ReviewFolder) -> None:
        self._job, self._folder, self._review = job, folder, folder.review
        self._places = Places(job.subject)
        self._errors: dict[str, str] = {}
        if older := folder.format_one:
            adopt_answers(self._review, older, job)
        self.missing = [key for key in job.requests if key not in self._review.drafts]

    def finish(self, max_drafts: int, progress: Callable[[int], None]) -> None:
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
            await _a_few_at_a_time(self._draft(client, key, progress) for key in self.missing)
            if self._job.verifier_model:
                self._publish()
                verifier = client.using(self._job.verifier_model)
                unsigned = [s for s in self._review.findings if s.sign_off == "unsigned"]
                await _a_few_at_a_time(self._verify(verifier, survivor) for survivor in unsigned)

    async def _draft(self, client: Client, key: str, progress: Callable[[int], None]) -> None:
        job = self._job
        request, tree, rules = job.requests[key], job.subject.tree, job.shield.rules
        try:
            self._review.drafts[key] = await draft(client, request, tree, self._places, rules)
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
        source, diff = job.subject.source(survivor.finding.file), job.diff_around(survivor)
        with suppress(CallFailed):
            opinion = await verify(
                client, survivor.finding, source, job.conventions, diff=diff, rules=job.shield.rules
            )
            if opinion.verdict:
                self._review.verdicts[key] = SavedOpinion(
                    "kept" if opinion.verdict == "keep" else "dropped", opinion.refutation
                )
                self._folder.save()


async def _a_few_at_a_time(calls: Iterable[Coroutine[None, None, None]]) -> None:
    waiting = iter(calls)

    async def work() -> None:
        for call in waiting:
            await call

    await asyncio.gather(*(work() for _ in range(_AT_A_TIME)))
