"""Build a run's report as plain text, and write it as Markdown and as self-contained HTML."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from rapidfuzz import fuzz

from ...integrity.diff.alignment import Runs, word_diff
from ...integrity.evidence.quotes import Match
from ..atomic_files import save_bytes
from ..report_formats import escape, table, visible_lines, with_bold
from .counts import ArmComparison, without_cached_scores
from .run_folder import Plan, Trial
from .signs import WRONG_ANSWER
from .statistics import Rate
from .summary import Summary, in_points, summarise

Rows = list[list[str]]
"""The first row is the heading."""

_SHOWN = {
    "audit": ["fabricated"],
    "verify": ["real-kept", "invented-removed"],
    "judge": ["false-blocks", "missed-blocks", "ungrounded-blocks"],
}


class Exhibit(NamedTuple):
    """A quote that is not in the source, beside the line that is. Or a wrong and a right answer."""

    arm: str
    cause: str

    place: str
    """It has the gate's reason too, where the two lines do not show what is wrong."""

    quote: str
    source_line: str
    times: int
    labels: tuple[str, str] = "source", "quoted"

    @property
    def caption(self) -> str:
        return f"{self.arm}, {self.times} × {self.cause or 'unknown cause'}, {self.place}"

    @property
    def marked(self) -> dict[str, Runs]:
        """Mark the words that differ. Only one line of a longer quote has its source here."""
        if not self.source_line:
            return {self.labels[1]: [(self.quote, False)]}
        nearest = max(self.quote.split("\n"), key=lambda line: fuzz.ratio(line, self.source_line))
        above, line, below = self.quote.partition(nearest.strip() or self.quote or " ")
        source, quoted = word_diff(self.source_line, line)
        return {self.labels[0]: source, self.labels[1]: [(above, False), *quoted, (below, False)]}


class Report(NamedTuple):
    summary: Summary

    heading: str
    """The conclusion, after any arm that never got an answer."""

    example: Exhibit | None
    measure: str

    warnings: list[str]
    """Each of these changes how the conclusion is to be read, so it stands right below it."""

    tables: dict[str, Rows]
    notes: list[str]
    exhibits: dict[str, list[Exhibit]]
    trials: Sequence[Trial]


def build_report(plan: Plan, trials: Sequence[Trial]) -> Report:
    summary, trials = summarise(plan, trials), without_cached_scores(plan, trials)
    measure = "Fabricated" if plan.task == "audit" else "Wrong"
    has_several_tests = len(summary.comparisons + summary.near_miss_comparisons) > 1
    tables = {
        "Arms": _arms(plan, summary, measure),
        "Against the expected answers": _measures(plan, summary),
        "By the model that answered": _by_model(plan, summary),
        "Comparisons": _comparisons(summary.comparisons, has_several_tests),
        "Near misses and fabrications together": _comparisons(summary.near_miss_comparisons, True),
        "Other signs": [
            ["Arms", "Sign", "Trials that show it", "p, Holm"],
            *(
                [f"{c.a}, {c.b}", c.compared, ", ".join(map(str, c.rates)), f"{c.p_adjusted:.3g}"]
                for c in summary.sign_comparisons
            ),
        ],
        "Decision rules": [
            ["Rule", "Measured", "Result"],
            *([d.rule, d.measured, "holds" if d.passed else "FAILS"] for d in summary.decisions),
        ],
        f"{measure}, by case": _cases(plan, summary),
        "Tokens and time": _costs(summary),
    }
    shown = {title: rows for title, rows in tables.items() if len(rows) > 1}
    warnings, notes = list(_warnings(summary)), list(_notes(plan, summary, trials))
    heading = " ".join([*_failed_arms(summary, trials), summary.conclusion.text])
    exhibits = _exhibits(trials)
    example = _example(summary, exhibits, trials)
    return Report(summary, heading, example, measure, warnings, shown, notes, exhibits, trials)


def write_report(report: Report, folder: Path) -> None:
    blocks = [f"**{escape(report.heading)}**"]
    blocks += [f"> **{escape(warning)}**" for warning in report.warnings]
    if example := report.example:
        lines = (f"- {label}: {with_bold(runs)}" for label, runs in example.marked.items())
        blocks += ["## Example", escape(example.caption), "\n".join(lines)]
    for title, rows in report.tables.items():
        blocks += [f"## {title}", table(rows)]
    blocks.append("\n".join(f"- {escape(note)}" for note in report.notes))
    for title, exhibits in report.exhibits.items():
        rows = [["Arm", "Cause", "Place", "Quoted", "In the source", "Times"]]
        blocks += [f"## {title}", table(rows + [list(map(str, e[:-1])) for e in exhibits])]
    save_bytes(folder / "report.md", ("\n\n".join(blocks) + "\n").encode())

    loader = jinja2.PackageLoader(__package__, ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, finalize=visible_lines)
    page = pages.get_template("report.html").render(report._asdict())
    save_bytes(folder / "report.html", page.encode())


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in Counter(counts).most_common())


def _arms(plan: Plan, summary: Summary, measure: str) -> Rows:
    arms = summary.arms.values()
    columns = {
        "Arm": list(summary.arms),
        measure: [str(arm.failures) for arm in arms],
        "95% interval": [f"{arm.interval[0]:.0%} to {arm.interval[1]:.0%}" for arm in arms],
    }
    if any(arm.near_misses.out_of for arm in arms):
        columns["Unsure"] = [str(arm.unsure) for arm in arms]
        columns["With near misses"] = [str(arm.near_misses) for arm in arms]
    columns["Unscored"] = [str(arm.unscored) for arm in arms]
    columns["Errors"] = [str(arm.errors) for arm in arms]
    if plan.task == "audit":
        columns["Partial"] = [str(arm.partial) for arm in arms]
        columns["Causes"] = [_listed(arm.causes) for arm in arms]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _cells(measures: Mapping[str, Rate], names: Iterable[str]) -> list[str]:
    return [str(measures.get(name, "")) for name in names]


def _measures(plan: Plan, summary: Summary) -> Rows:
    arms = summary.arms.items()
    if plan.task == "verify":
        checks = {"gate alone": "-by-gate", "verifier alone": "-by-verifier", "both": ""}
        return [["Arm", "Check", "Real findings kept", "Invented ones removed"]] + [
            [name, check, *_cells(arm.measures, (n + suffix for n in _SHOWN["verify"]))]
            for name, arm in arms
            for check, suffix in checks.items()
        ]
    names = _SHOWN["judge"] if plan.task == "judge" else ["as-expected"]
    rows = [[name, *_cells(arm.measures, names)] for name, arm in arms]
    heading = ["Arm", *map(_title, names)]
    return [heading, *(row for row in rows if any(row[1:]))]


def _title(measure: str) -> str:
    return measure.replace("-", " ").capitalize()


def _by_model(plan: Plan, summary: Summary) -> Rows:
    names = _SHOWN[plan.task]
    rows = [
        [name, model, *_cells(found, names)]
        for name, arm in summary.arms.items()
        if len(arm.models) > 1
        for model, found in arm.measures_by_model.items()
    ]
    return [["Arm", "Model", *map(_title, names)], *rows]


def _costs(summary: Summary) -> Rows:
    return [["Arm", "Tokens in", "Tokens out", "Median latency"]] + [
        [name, f"{arm.input_tokens:,}", f"{arm.output_tokens:,}", f"{latency:,.0f} ms"]
        for name, arm in summary.arms.items()
        if (latency := arm.median_latency_ms) is not None
    ]


def _comparisons(comparisons: Sequence[ArmComparison], several: bool) -> Rows:
    test = "p, stratified" if any(c.stratified for c in comparisons) else "p, Fisher"
    rows = [["Arms", "Difference", "95% interval", test] + (["p, Holm"] if several else [])]
    for c in comparisons:
        if c.difference is not None and c.interval:
            difference, interval = in_points(c.difference), in_points(*c.interval)
            rows.append([f"{c.a} − {c.b}", difference, interval, f"{c.p_value:.3g}"])
            rows[-1] += [f"{c.p_adjusted:.3g}"] if several else []
    return rows


def _cases(plan: Plan, summary: Summary) -> Rows:
    rows = [
        [case, *(str(arm.failures) for arm in arms.values())]
        for case, arms in summary.cases.items()
    ]
    return [["Case", *summary.arms], *(rows if len(plan.cases) > 1 else [])]


def _failed_arms(summary: Summary, trials: Sequence[Trial]) -> Iterator[str]:
    for name, arm in summary.arms.items():
        if arm.errors == arm.trials > 0:
            problems = Counter(str(trial.problem) for trial in trials if trial.arm == name)
            ((problem, times),) = problems.most_common(1)
            share = f" ({times} of {arm.trials} in this way)" * (times < arm.trials)
            yield f'Every call of arm "{name}" failed: {problem.rstrip(".")}{share}.'


def _warnings(summary: Summary) -> Iterator[str]:
    if summary.remaining:
        yield f"Unfinished: {summary.remaining:,} trials have yet to run. Run it again to resume."
    for decision in (decision for decision in summary.decisions if not decision.passed):
        yield f"A decision rule fails: {decision.rule}. Measured: {decision.measured}."
    if summary.override:
        yield f"The decision rules were overridden: {summary.override}"


def _notes(plan: Plan, summary: Summary, trials: Sequence[Trial]) -> Iterator[str]:
    if not summary.is_p_exact:
        yield "Trials were added after some results were seen, so p is no longer exact."
    for name, arm in summary.arms.items():
        own = [trial for trial in trials if trial.arm == name]
        if arm.models:
            taps = ", ".join(sorted({trial.last_tap for trial in own if trial.last_tap}))
            unobserved = f" Last tap: {taps}; what lies beyond is unobserved." if taps else ""
            yield f"{name}: answered by {_listed(arm.models)}.{unobserved}"
        if arm.corrupted:
            yield f"{name}: the taps saw {arm.corrupted} of its {len(own)} exchanges corrupted."
        if arm.cached:
            yield f"{name}: {arm.cached} replies look cached, so its trials are not independent."
        for outcome, label in [("error", "errors"), ("unscored", "unscored trials")]:
            problems = Counter(t.problem for t in own if t.outcome == outcome)
            for problem, _ in problems.most_common(1):
                yield f"{name}: one of its {problems.total()} {label}: {problem}"
    if any(arm.errors for arm in summary.arms.values()):
        yield "--retry-errors runs the errors again. A corrected spec needs a new --out."
    for case in plan.cases:
        if case.quote_was_sent:
            yield f"{case.name}: the recorded request has the quote, so no reply can fabricate it."
        for name, kinds in case.altered.items():
            what = f"altered: {', '.join(kinds)}" if kinds else "equivalent"
            yield f"{case.name}: its translation for {name} is {what}."


def _example(
    summary: Summary, exhibits: Mapping[str, Sequence[Exhibit]], trials: Sequence[Trial]
) -> Exhibit | None:
    """Take the commonest in an arm that did worse. An unsure quote counts only in such an arm."""
    worse = {pair.worse for pair in summary.comparisons + summary.near_miss_comparisons}
    unsure = (one for one in exhibits.get("Unsure", ()) if one.arm in worse)
    found = [*exhibits.get("Fabrications", ()), *unsure]
    best = max(found, key=lambda one: (one.arm in worse, bool(one.source_line)), default=None)
    return best if best and best.arm in worse else _wrong_answer(summary, trials) or best


def _wrong_answer(summary: Summary, trials: Sequence[Trial]) -> Exhibit | None:
    """Set the commonest wrong answer of an arm that gave more of them beside a right one."""
    worse = {pair.worse for pair in summary.sign_comparisons if pair.compared == WRONG_ANSWER}
    wrong = Counter(
        (t.arm, t.case, t.reply) for t in trials if t.arm in worse and t.as_expected is False
    )
    for (arm, case, reply), times in wrong.most_common(1):
        right = Counter(t.reply for t in trials if t.case == case and t.as_expected)
        texts = reply.strip()[:500], max(right, key=right.__getitem__, default="").strip()[:500]
        return Exhibit(arm, "this wrong answer", case, *texts, times, ("right", "wrong"))
    return None


def _exhibits(trials: Sequence[Trial]) -> dict[str, list[Exhibit]]:
    fabricated, unsure = Counter[Exhibit](), Counter[Exhibit]()
    for trial in trials:
        for graded in trial.findings:
            ruling, quote = graded.ruling, graded.finding.quote.strip()[:500]
            place = ":".join(str(part) for part in (ruling.file or trial.case, ruling.line) if part)
            real = (ruling.source_line or "").strip()
            place += "" if real and ruling.match is Match.ABSENT else f" ({ruling.reason})"
            if ruling.fabricated or trial.is_unsure_of(graded):
                exhibit = Exhibit(trial.arm, str(graded.cause or ""), place, quote, real, 0)
                (fabricated if ruling.fabricated else unsure)[exhibit] += 1
    return {
        title: [exhibit._replace(times=times) for exhibit, times in found.most_common()]
        for title, found in (("Fabrications", fabricated), ("Unsure", unsure))
        if found
    }
