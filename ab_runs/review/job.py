"""Say what one run asks of models. A request is known by a digest of all that shapes its answer."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...integrity.dialects.prompts import Prompt
from ...integrity.evidence.gate import Strictness
from ..calls.client import Target
from ..calls.schemas import choice_schema, finding_schema, record_schema, text_schema
from ..calls.shield import Shield
from ..prompts import presented, presented_change, prompt
from .excerpts import Excerpt, ReviewedCode, lines_of
from .state import SEVERITIES, Survivor
from .verifier import CONTEXT_LINES, question_about, shown_conventions

_FINDING = finding_schema(severity=choice_schema(*SEVERITIES), reasoning=text_schema(240))
_SCHEMA = record_schema(findings={"type": "array", "items": _FINDING, "maxItems": 5})


class DraftRequest(NamedTuple):
    """This asks for one draft: of one excerpt, through one lens."""

    excerpt: Excerpt
    lens: str

    message: str
    """This shows the excerpt, and is the same for every lens."""

    @property
    def label(self) -> str:
        return f"{self.excerpt.file}:{self.excerpt.first_line}, {self.lens}"

    @property
    def prompt(self) -> Prompt:
        instructions = [prompt(f"lens-{self.lens}"), prompt("review")]
        if self.excerpt.rows:
            instructions.append(prompt("review-diff"))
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
        return {self._key_of(request): request for request in requests}

    @property
    def messages(self) -> set[str]:
        """Return all that the models are shown of the user's files."""
        conventions = shown_conventions(self.conventions, self.shield.rules)
        return {conventions, *(request.message for request in self.requests.values())}

    def _message(self, excerpt: Excerpt) -> str:
        (file, first_line, text), rules = excerpt[:3], self.shield.rules
        heading = file + (f", from line {first_line}" if first_line > 1 else "")
        above = lines_of(self.subject.source(file))[: first_line - 1] if rules else ()
        shown = [presented(heading, file, text, rules, above=above)] if text.strip() else []
        if excerpt.rows:
            shown.append(presented_change(file, excerpt.diff, rules))
        return "\n\n".join(shown)

    @property
    def fingerprint(self) -> str:
        return _digest(list(self.requests), self.match, self.verifier_model, self.conventions)

    def _key_of(self, request: DraftRequest) -> str:
        asked = request.prompt
        return self._key(self.target.model, asked.system, asked.turns)

    def verdict_key(self, survivor: Survivor) -> str:
        source, diff = self.subject.source(survivor.finding.file), self.diff_around(survivor)
        question = question_about(
            survivor.finding, source, self.conventions, diff, self.shield.rules
        )
        return self._key(self.verifier_model, prompt("verifier"), question)

    def diff_around(self, survivor: Survivor) -> str:
        lines = survivor.lines
        near = range(lines.start - CONTEXT_LINES, lines.stop + CONTEXT_LINES)
        excerpts = self.subject.by_file[survivor.finding.file]
        return "\n@@\n".join(e.diff for e in excerpts if e.rows and e.covers(near))

    def _key(self, *asked: object) -> str:
        """Digest a request. API keys and headers are left out, because they change no answer."""
        target = self.target
        return _digest(target.base_url, target.api, target.schema, dict(target.sampling), *asked)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
