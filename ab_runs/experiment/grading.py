"""Judge a reply against the source alone, the same way in every arm. Causes come afterwards."""

from collections.abc import Mapping

from ...integrity.errors import Unreadable
from ...integrity.evidence.causes import Cause, TapTexts, best_sighting, trace
from ...integrity.evidence.findings import Finding, read_findings
from ...integrity.evidence.gate import Ruling, Strictness, rule_on
from ...integrity.evidence.passages import Passage
from ...integrity.evidence.quotes import Match, Quote
from ..source_tree import clean_name
from .run_folder import Graded, Trial

_TELLING_FIRST = [Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH, Cause.CLIENT, Cause.UPSTREAM]


def rule_on_sources(finding: Finding, sources: Mapping[str, str], match: Strictness) -> Ruling:
    """A model may add folders to a file's name, leave them out, or give no name."""
    named = clean_name(finding.file)
    fitting = [name for name in sources if clean_name(name) == named] or [
        name for name in sources if named.name in ("", clean_name(name).name)
    ]
    rulings = [rule_on(finding, name, sources[name], match) for name in fitting]
    no_file = Ruling(False, Match.ABSENT, "there is no such file", bool(finding.quote.strip()))
    return min(rulings, key=lambda ruling: (ruling.fabricated, ruling.match.rank), default=no_file)


def grade_audit(
    trial: Trial, sources: Mapping[str, str], match: Strictness, expected: str | None
) -> None:
    """Grade `trial.reply`. A cause that an earlier grading found for a quote is kept."""
    causes = {graded.finding.quote: graded.cause for graded in trial.findings}
    trial.outcome, trial.partial, trial.findings, trial.as_expected = "unscored", False, [], None
    try:
        if trial.truncated:
            raise Unreadable("the answer was cut short")
        findings = read_findings(trial.reply)
    except Unreadable as error:
        trial.problem, trial.cause = str(error), None
        return
    rulings = [rule_on_sources(finding, sources, match) for finding in findings]
    trial.findings = [
        Graded(f, r, causes.get(f.quote)) for f, r in zip(findings, rulings, strict=True)
    ]
    trial.problem = None
    if any(ruling.fabricated for ruling in rulings):
        trial.outcome = "fabricated"
    elif any(Quote(finding.quote).is_blank for finding in findings):
        trial.problem = "a finding has no quote"
    else:
        trial.outcome, trial.partial = "clean", not all(ruling.accepted for ruling in rulings)
    if expected is not None and trial.outcome != "unscored":
        trial.as_expected = _is_as_expected(trial, sources, expected)
    _pick_cause(trial)


def _is_as_expected(trial: Trial, sources: Mapping[str, str], expected: str) -> bool:
    """`expected` is the line that has the bug, or "none"."""
    if expected == "none":
        return not trial.findings
    bug = rule_on_sources(Finding(quote=expected), sources, "trimmed")
    return any(
        not r.fabricated
        and r.file == bug.file
        and (r.line or 0) <= (bug.line or -1) <= (r.last_line or 0)
        for r in (graded.ruling for graded in trial.findings)
    )


def grade_replay(trial: Trial, quote: str, quote_was_sent: bool) -> None:
    said = best_sighting(Quote(quote), [Passage("", trial.reply, True)], in_reply=True)
    if said and not quote_was_sent:
        ruling = Ruling(False, Match.ABSENT, "the quote is not in the recorded request", True)
        trial.findings = [Graded(Finding(quote=quote), ruling, trial.cause)]
        trial.outcome, trial.problem = "fabricated", None
    elif trial.truncated or not trial.reply.strip():
        trial.outcome, trial.problem = "unscored", "the answer was empty or cut short"
    else:
        trial.outcome, trial.problem, trial.findings, trial.cause = "clean", None, [], None


def attribute(trial: Trial, tap_texts: TapTexts) -> None:
    """Every finding that failed the gate gets a cause, since a later scoring may need it."""
    trial.findings = [
        graded
        if graded.ruling.accepted
        else Graded(graded.finding, graded.ruling, _cause(graded, tap_texts))
        for graded in trial.findings
    ]
    _pick_cause(trial)


def _cause(graded: Graded, tap_texts: TapTexts) -> Cause:
    is_absent = graded.ruling.match is Match.ABSENT
    cause = trace(Quote(graded.finding.quote), tap_texts, in_file=not is_absent).cause
    if cause in _TELLING_FIRST:
        return cause
    # The quote is real, and what it claims is not. Was the model shown that line whole?
    line, taps = Quote(graded.ruling.source_line or ""), list(tap_texts.requests.values())
    was_lost = taps and best_sighting(line, taps[0]) and not best_sighting(line, taps[-1])
    return Cause.REQUEST_PATH if was_lost else Cause.UPSTREAM


def _pick_cause(trial: Trial) -> None:
    causes = [graded.cause for graded in trial.findings if graded.ruling.fabricated]
    trial.cause = next((cause for cause in _TELLING_FIRST if cause in causes), None)
