"""Show a probe's scorecard, in a terminal and in Markdown. What got worse leads."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from rich.text import Text

from ...ab_runs.probe import CheckResult, Scorecard
from ...ab_runs.report_formats import escape, table
from ...integrity.verdicts import Verdict
from ...proxy.reporting.terminal import VERDICT_STYLES, change_lines, make_console, printable
from ...proxy.wording import some

_FATES = {Verdict.ALTERED: "changes", Verdict.UNVERIFIED: "not seen", Verdict.CORRUPTED: "loses"}


def print_scorecard(scorecard: Scorecard) -> None:
    console = make_console()
    if heading := _since_baseline(scorecard):
        console.print(Text(f"{heading}\n", "bold"))
    for check in scorecard.checks:
        verdict = (f"{check.verdict:11}", VERDICT_STYLES[check.verdict])
        reason = (printable(f"  {check.reason}") if check.reason else "", "dim")
        console.print(
            Text.assemble(verdict, check.name, (_trend(check, scorecard), "bold"), reason)
        )
        for change in check.changes[:1]:
            console.print(*change_lines(msgspec.structs.asdict(change)), sep="\n")
    console.print("", *_closing(scorecard), sep="\n")


def markdown_of(scorecard: Scorecard) -> str:
    """Say what the gateway keeps and loses, with what it loses first."""
    worse = scorecard.baseline.worse if scorecard.baseline else {}
    checks = sorted(scorecard.checks, key=lambda c: (c.name not in worse, not c.verdict.is_finding))
    rows = [
        [c.name, _FATES.get(c.verdict, "keeps"), c.verdict + _trend(c, scorecard), _detail(c)]
        for c in checks
    ]
    listed = table([["Check", "The gateway", "Verdict", "What happened"], *rows])
    parts = [escape(_since_baseline(scorecard)), listed, *map(escape, _closing(scorecard))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _since_baseline(scorecard: Scorecard) -> str:
    if not (since := scorecard.baseline):
        return ""
    said = [
        f"{some(len(since.worse), 'check')} got worse since the baseline: {'; '.join(since.worse)}."
        if since.worse
        else "Nothing got worse since the baseline.",
        f"{len(since.better)} got better." if since.better else "",
        f"{len(since.new)} had no baseline." if since.new else "",
    ]
    return " ".join(filter(None, said))


def _trend(check: CheckResult, scorecard: Scorecard) -> str:
    if not (since := scorecard.baseline):
        return ""
    if was := since.worse.get(check.name):
        return " (worse: a new fault)" if was is check.verdict else f" (worse: was {was})"
    if was := since.better.get(check.name):
        return f" (better: was {was})"
    return " (new)" if check.name in since.new else " (known)" * check.verdict.is_finding


def _detail(check: CheckResult) -> str:
    if not (check.changes and check.verdict.is_finding):
        return check.reason or ""
    change = check.changes[0]
    place = f" at {change.pointer}" if change.pointer else ""
    texts = " → ".join(text.strip() for text in (change.before, change.after) if text)
    return f"{change.kind}{place}{': ' * bool(texts)}{texts}"


def _closing(scorecard: Scorecard) -> Iterator[str]:
    counts = Counter(check.verdict for check in scorecard.checks)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    yield f"{tally}. The evidence is {scorecard.evidence}."
    if scorecard.evidence == "direct" and counts.keys() == {Verdict.UNVERIFIED}:
        yield "No request came through. Does the gateway send to the --listen address?"
