"""Grade a reply against the source alone, in the same way for every arm.

Only afterwards does `attribute` use the taps to find the cause of each fabrication.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import msgspec

from ...integrity.errors import InputError, Unreadable
from ...integrity.evidence.causes import Cause, TapTexts, best_sighting, trace
from ...integrity.evidence.findings import Finding, declines, read_findings, without_thinking
from ...integrity.evidence.free_answers import check_answer
from ...integrity.evidence.gate import Ruling, Strictness, rule_on
from ...integrity.evidence.passages import Passage
from ...integrity.evidence.quoted import Quoted, Stance, quotes_in_answer
from ...integrity.evidence.quotes import Match, Quote
from ...integrity.rules.pattern import Pattern
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.dry_run import spellings_of
from ..shield import PLACEHOLDER
from ..source_tree import clean_name
from .run_folder import Graded, PlannedCase, RunFolder, Trial

Ruled = list[tuple[Finding, Ruling]]

REFUSED = "the model refused"
CALLED_A_TOOL = "the model called a tool in place of answering"
QUOTED_A_REPLACEMENT = "it quotes text that a rule replaced and does not restore"
# A server with no parser for a model's tool calls hands them on as text.
_CALL_AS_TEXT = re.compile(r"(?<!`)(?:<tool_call>|<function=|<function_calls>|\[TOOL_CALLS\])")
_TELLING_FIRST = [Cause.RULE, Cause.REQUEST_PATH, Cause.RESPONSE_PATH, Cause.CLIENT, Cause.UPSTREAM]


def rule_on_sources(finding: Finding, sources: Mapping[str, str], match: Strictness) -> Ruling:
    """A model may add folders to a file's name, leave them out, or give no name or a mere label."""
    named = clean_name(finding.file)
    fitting = [name for name in sources if clean_name(name) == named] or [
        name for name in sources if named.name in ("", clean_name(name).name)
    ]
    is_a_label = not (fitting or named.suffix)
    fitting = list(sources) if is_a_label else fitting
    rulings = [rule_on(finding, name, sources[name], match) for name in fitting]
    no_file = Ruling(False, Match.ABSENT, "there is no such file", bool(finding.quote.strip()))
    return min(rulings, key=lambda ruling: (ruling.fabricated, ruling.match.rank), default=no_file)


def grade(
    trial: Trial,
    case: PlannedCase,
    match: Strictness,
    quotes: Iterable[Quoted],
    sources: Iterable[tuple[str, str]],
) -> None:
    """Grade `trial.reply` in place. `quotes` are the pieces of code that the reply quotes.

    A quote keeps the cause that an earlier grading gave it, because the taps' texts are not saved.
    """
    causes = {graded.finding.quote: graded.cause for graded in trial.findings}
    unusable = trial.no_answer or ("the answer was cut short" if trial.truncated else None)
    ruled: Ruled = []
    trial.near_miss = None
    if case.quote:
        ruled = _suspect_quote(trial, case, sources)
    elif case.answers == "text":
        _, trial.near_miss, ruled = check_answer(quotes, sources)
    elif not unusable:
        ruled, unusable = _findings(trial.reply, dict(sources), match, case)
    ruled += _pattern_matches(trial.reply, case)
    if case.answers == "text" and not (unusable or ruled):
        unusable = _without_an_answer(trial.reply)
    trial.findings = [Graded(f, ruling, causes.get(f.quote)) for f, ruling in ruled]
    is_unsure = any(map(trial.is_unsure_of, trial.findings))
    if any(ruling.fabricated for _, ruling in ruled):
        trial.outcome = "fabricated"
    else:
        trial.outcome = "unscored" if unusable else "unsure" if is_unsure else "clean"
    trial.problem = unusable if trial.outcome == "unscored" else None
    is_loose = any(r.match is Match.PARTIAL or not r.accepted for _, r in ruled)
    trial.partial = trial.outcome == "clean" and is_loose
    is_labelled = case.expected is not None and trial.outcome != "unscored"
    trial.as_expected = _is_as_expected(trial, case) if is_labelled else None
    if case.correct_if:  # A tool call, or an answer that was cut short, may hold it too.
        trial.as_expected = any(Pattern(case.correct_if)(without_thinking(trial.reply)))
    _pick_cause(trial)


def _findings(
    reply: str, sources: Mapping[str, str], match: Strictness, case: PlannedCase
) -> tuple[Ruled, str | None]:
    """The second value says why the reply cannot count as clean."""
    try:
        findings = read_findings(reply)
    except Unreadable as error:
        return [], _without_an_answer(reply) if case.fabricated_if else str(error)
    lacks_a_quote = any(Quote(finding.quote).is_blank for finding in findings)
    ruled = [(finding, rule_on_sources(finding, sources, match)) for finding in findings]
    return ruled, "a finding has no quote" if lacks_a_quote else None


def _suspect_quote(trial: Trial, case: PlannedCase, sources: Iterable[tuple[str, str]]) -> Ruled:
    """The recorded request is not saved, so a later grading keeps the real line of the first."""
    quote, said = str(case.quote), Passage("", without_thinking(trial.reply), True)
    if case.quote_was_sent or not best_sighting(Quote(quote), [said], in_reply=True):
        return []
    ruling = Ruling(False, Match.ABSENT, "the quote is not in the recorded request", True)
    _, is_near, lines = check_answer([Quoted(quote, Stance.ANCHOR)], sources)
    rulings = [r for _, r in lines] if is_near else [graded.ruling for graded in trial.findings]
    return [(Finding(quote=quote), next((r for r in rulings if r.fabricated), ruling))]


def _pattern_matches(reply: str, case: PlannedCase) -> Ruled:
    said = without_thinking(reply)
    matches = islice(Pattern(case.fabricated_if)(said), 1) if case.fabricated_if else ()
    ruling = Ruling(False, Match.ABSENT, "the reply matches fabricated_if", True)
    return [(Finding(quote=said[start:end]), ruling) for start, end in matches]


def _without_an_answer(reply: str) -> str | None:
    if not (said := without_thinking(reply).strip()):
        return "the answer was empty"
    if _CALL_AS_TEXT.search(said):
        return CALLED_A_TOOL
    return REFUSED if declines(said) else None


def _is_as_expected(trial: Trial, case: PlannedCase) -> bool:
    """`expected` is the line that has the bug, or "none"."""
    if case.expected == "none":
        return not trial.findings
    bug = rule_on_sources(Finding(quote=str(case.expected)), case.sources or {}, "trimmed")
    return any(
        not (r.fabricated or r.match is Match.ABSENT)
        and r.file == bug.file
        and (r.line or 0) <= (bug.line or -1) <= (r.last_line or 0)
        for r in (graded.ruling for graded in trial.findings)
    )


def set_aside_replacements(trial: Trial, tap_texts: TapTexts, rules: Sequence[Rule]) -> None:
    """A quote with a plain replacement by one of the config's `rules` cannot be checked.

    The source never had it, and yet it is what the model was given, in every arm.
    """
    plain = {rule.name for rule in rules if not rule.stand_ins}
    marked = tap_texts._replace(marks=[mark for mark in tap_texts.marks if mark.rule in plain])
    kept = [
        graded
        for graded in trial.findings
        if not (graded.ruling.fabricated or trial.is_unsure_of(graded))
        or _origin(graded.finding.quote, marked, rules) is not Cause.RULE
    ]
    if len(kept) < len(trial.findings):
        trial.findings, trial.no_answer = kept, QUOTED_A_REPLACEMENT
        if not any(graded.ruling.fabricated for graded in kept):
            trial.outcome, trial.problem = "unscored", QUOTED_A_REPLACEMENT
            trial.as_expected = None


def attribute(trial: Trial, tap_texts: TapTexts, rules: Sequence[Rule]) -> None:
    """Every finding that failed the gate gets a cause, since a later scoring may need it."""
    # A stand-in has been turned back, so it is not what made a quote wrong.
    restoring = {rule.name for rule in rules if rule.stand_ins}
    tap_texts = tap_texts._replace(marks=[m for m in tap_texts.marks if m.rule not in restoring])
    trial.findings = [
        graded
        if graded.ruling.accepted
        else Graded(graded.finding, graded.ruling, _cause(graded, tap_texts, rules))
        for graded in trial.findings
    ]
    _pick_cause(trial)


def _origin(quote: str, tap_texts: TapTexts, rules: Sequence[Rule], in_file: bool = False) -> Cause:
    """The taps saw stand-ins where the reply now has values."""
    causes = (trace(Quote(one), tap_texts, in_file).cause for one in spellings_of(quote, rules))
    return next((cause for cause in causes if cause is not Cause.NOT_FOUND), Cause.NOT_FOUND)


def _cause(graded: Graded, tap_texts: TapTexts, rules: Sequence[Rule]) -> Cause:
    cause = _origin(graded.finding.quote, tap_texts, rules, graded.ruling.match is not Match.ABSENT)
    if cause in _TELLING_FIRST:
        return cause
    # The quote is real, but the claim about it is false. That is the path's fault if the source
    # line was at the first tap and no longer at the last.
    taps = list(tap_texts.requests.values())
    was_lost = taps and any(
        best_sighting(line, taps[0]) and not best_sighting(line, taps[-1])
        for line in map(Quote, spellings_of(graded.ruling.source_line or "", rules))
    )
    return Cause.REQUEST_PATH if was_lost else Cause.UPSTREAM


def _pick_cause(trial: Trial) -> None:
    causes = [graded.cause for graded in trial.findings if graded.ruling.fabricated]
    trial.cause = next((cause for cause in _TELLING_FIRST if cause in causes), None)


def score_again(folder: RunFolder, match: Strictness | None) -> None:
    """Grade a run's saved replies again, without calling a model."""
    plan = folder.plan()
    if plan.task == "verify" and match not in (None, plan.match):
        raise InputError(
            "a verifier's run does not save its findings, so the gate cannot match them again;"
            " set `match` in the spec, and run it into another --out"
        )
    plan = msgspec.structs.replace(plan, match=match or plan.match)
    cases = {case.name: case for case in plan.cases}
    with folder.locked():
        trials = folder.trials()
        if plan.task == "audit":
            trials = [regraded(trial, cases[trial.case], plan.match) for trial in trials]
        folder.save(plan, trials)


def regraded(trial: Trial, case: PlannedCase, match: Strictness) -> Trial:
    if case.sources is None:
        raise InputError(f'case "{case.name}": its files were not saved, because of a rule')
    # A recorded request is not saved, so a replay with no quote keeps its grade.
    # Nor is the text that the rules left, so a quote of a replacement cannot be told again.
    is_settled = trial.outcome == "error" or trial.no_answer == QUOTED_A_REPLACEMENT
    if is_settled or not (case.sources or case.quote):
        return trial
    again = msgspec.structs.replace(trial)
    grade(again, case, match, quotes_in_answer(trial.reply), case.sources.items())
    # The first grading saw the real text where this one sees a placeholder such as HIDDEN1.
    # If the two disagree about such a reply, the first is kept.
    differs = (again.outcome, again.as_expected) != (trial.outcome, trial.as_expected)
    return trial if differs and PLACEHOLDER.search(trial.reply) else again
