"""Say what a review asks of the drafter, and of the verifier, which may only drop a finding.

A request is known by a digest of all that shapes its answer.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ...integrity.dialects.writing import Prompt
from ...integrity.edits import apply_edits
from ...integrity.errors import Unreadable
from ...integrity.evidence.findings import Finding, json_values
from ...integrity.evidence.gate import Strictness
from ...integrity.jsontext.values import as_object
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.decisions import find_matches, replaced
from .. import prompts
from ..client import Client, Target
from ..prompts import choice_schema, finding_schema, record_schema, text_schema
from ..shield import Shield, knowing_values
from .reviewed_code import Excerpt, ReviewedCode, lines_of
from .state import SEVERITIES, Survivor

_FINDING = finding_schema(severity=choice_schema(*SEVERITIES), reasoning=text_schema(240))
_SCHEMA = record_schema(findings={"type": "array", "items": _FINDING, "maxItems": 5})
_CONTEXT_LINES = 40
_DETAILS = ("category", "severity", "reasoning")
_OPINION = record_schema(refutation=text_schema(240), verdict=choice_schema("keep", "drop"))


class DraftRequest(NamedTuple):
    """Asks for one draft: of one excerpt, through one lens."""

    excerpt: Excerpt
    lens: str
    message: str

    @property
    def label(self) -> str:
        return f"{self.excerpt.file}:{self.excerpt.first_line}, {self.lens}"

    @property
    def prompt(self) -> Prompt:
        instructions = [prompts.prompt(f"lens-{self.lens}"), prompts.prompt("review")]
        if self.excerpt.rows:
            instructions.append(prompts.prompt("review-diff"))
        return Prompt([self.message], "\n".join(instructions), schema=_SCHEMA)


@dataclass(frozen=True)
class Job:
    target: Target
    subject: ReviewedCode
    lenses: Sequence[str]
    match: Strictness
    verifier_model: str | None
    conventions: str
    shield: Shield

    @cached_property
    def requests(self) -> dict[str, DraftRequest]:
        shown = ((excerpt, self._message(excerpt)) for excerpt in self.subject.excerpts)
        requests = (DraftRequest(e, lens, message) for e, message in shown for lens in self.lenses)
        return {self._key(self.target.model, r.prompt.system, [r.message]): r for r in requests}

    @property
    def messages(self) -> set[str]:
        """Return all that the models are shown of the user's files."""
        conventions = _shown_conventions(self.conventions, self.shield.rules)
        return {conventions, *(request.message for request in self.requests.values())}

    def _message(self, excerpt: Excerpt) -> str:
        (file, first_line, text), rules = excerpt[:3], self.shield.rules
        heading = file + (f", from line {first_line}" if first_line > 1 else "")
        above = lines_of(self.subject.source(file))[: first_line - 1] if rules else ()
        shown = [prompts.presented(heading, file, text, rules, above=above)] if text.strip() else []
        if excerpt.rows:
            shown.append(prompts.presented_change(file, excerpt.diff, rules))
        return "\n\n".join(shown)

    @property
    def fingerprint(self) -> str:
        return _digest(list(self.requests), self.match, self.verifier_model, self.conventions)

    def question_about(self, survivor: Survivor) -> str:
        file, lines = survivor.finding.file, survivor.lines
        near = range(lines.start - _CONTEXT_LINES, lines.stop + _CONTEXT_LINES)
        excerpts = self.subject.by_file[file]
        diff = "\n@@\n".join(e.diff for e in excerpts if e.rows and e.covers(near))
        source, rules = self.subject.source(file), self.shield.rules
        return verifiers_question(survivor.finding, source, self.conventions, rules, diff)

    def verdict_key(self, survivor: Survivor) -> str:
        return self._key(
            self.verifier_model, prompts.prompt("verifier"), self.question_about(survivor)
        )

    def _key(self, *asked: object) -> str:
        """Digest a request. API keys and headers are left out, because they change no answer."""
        target = self.target
        return _digest(target.base_url, target.api, target.schema, dict(target.sampling), *asked)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


class Opinion(NamedTuple):
    verdict: Literal["keep", "drop"] | None
    refutation: str
    model: str | None


async def verify(client: Client, question: str, instructions: str | None = None) -> Opinion:
    """Ask a second model to refute a finding. An unreadable answer has no verdict."""
    system = instructions or prompts.prompt("verifier")
    answer = await client.ask(Prompt([question], system, schema=_OPINION))
    with suppress(Unreadable):
        for fields in map(as_object, json_values("" if answer.truncated else answer.text)):
            verdict = str(fields.get("verdict")).strip().lower()
            refutation = client.target.conceal(str(fields.get("refutation") or "")).strip()
            if verdict == "keep":
                return Opinion("keep", refutation, answer.model)
            if verdict == "drop" and refutation:
                return Opinion("drop", refutation, answer.model)
    return Opinion(None, "", answer.model)


def _shown_conventions(conventions: str, rules: Sequence[Rule]) -> str:
    heading = "The project's conventions:"
    return (
        prompts.presented(heading, "conventions.md", conventions, rules)
        if conventions.strip()
        else ""
    )


def verifiers_question(
    finding: Finding, source: str, conventions: str, rules: Sequence[Rule], diff: str = ""
) -> str:
    lines, line = source.removesuffix("\n").split("\n"), finding.line or 1
    first = max(min(line, len(lines)) - _CONTEXT_LINES, 1)
    shown = lines[first - 1 : line + finding.quote.count("\n") + _CONTEXT_LINES]
    said = {"line": finding.line, "quote": finding.quote, "claim": finding.claim}
    said |= {name: value for name in _DETAILS if (value := getattr(finding, name))}
    file, above = finding.file, lines[: first - 1]
    heading = f"{file}, from line {first}:"
    parts = [
        _shown_conventions(conventions, rules),
        prompts.presented(heading, file, "\n".join(shown), rules, above=above) if source else "",
        prompts.presented_change(file, diff, rules) if diff else "",
    ]
    about = "\n\n".join(filter(None, parts))
    if rules:
        sent_on = {
            about[m.char_start : m.char_end] for m in prompts.decisions_on(about, rules).sent_on
        }
        known = knowing_values(rules, [source, diff, conventions])
        said |= {k: _scrubbed(v, known, sent_on) for k, v in said.items() if isinstance(v, str)}
    return f"{about}\n\nThe finding:\n{json.dumps(said, ensure_ascii=False)}".lstrip("\n")


def _scrubbed(text: str, rules: Sequence[Rule], sent_on: set[str]) -> str:
    """A finding has its values back, and as JSON it is code, in which the proxy would leave them.

    Only a value that the verifier reads in the source anyway may stay.
    """
    matches = find_matches(text, rules)
    private = (match for match in matches if text[match.char_start : match.char_end] not in sent_on)
    return apply_edits(text, replaced(text, private).edits)
