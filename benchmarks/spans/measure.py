"""Aim a rule at every probe, run the real scrubber, and count what happened to each."""

import argparse
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import starmap

from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.decisions import decide
from hopdiff.integrity.spans import find_spans

from . import conversations, corpus, more_forms
from .contacts import contact_details, contacts_in_code
from .corpus import Case
from .pathological import PATHOLOGICAL

_NAME = Rule("name", Words(["Zephyrine"]))

Trial = Callable[[int, Case], tuple[Case, Rule]]
"""A trial turns a numbered case into the text to scrub, and the rule that matches its probes."""


def with_a_name(number: int, case: Case) -> tuple[Case, Rule]:
    return case.marked("Zephyrine" if number % 2 else "zephyrine"), _NAME


def as_written(_: int, case: Case) -> tuple[Case, Rule]:
    """Where every word is a probe, a name in place of each would leave nothing to judge by."""
    return case, Rule("probes", lambda _: [(start, end) for start, end, _ in case.probes])


def with_the_email_preset(_: int, case: Case) -> tuple[Case, Rule]:
    return case, Rule("email", PRESETS["email"])


def tally(cases: Iterable[Case], trial: Trial, show_misses: bool = False) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case, rule in starmap(trial, enumerate(cases)):
        edited = {edit.char_start for edit in decide(case.text, [rule]).edits}
        counts["messages"] += 1
        for start, end, label in case.probes:
            side = "prose" if label == "prose" else "code"
            right = (start in edited) == (side == "prose")
            counts[side] += 1
            counts[f"{side} right"] += right
            if show_misses and not right:
                line = (
                    case.text[:start].rpartition("\n")[2][-70:],
                    case.text[end:].partition("\n")[0][:70],
                )
                print(f"{side:6}{case.form:12}{case.lang:7}{'«»'.join(line)!r}")
    return counts


def _row(name: str, counts: Counter[str]) -> str:
    shares = [
        f"{counts[f'{s} right'] / counts[s]:.2%}" if counts[s] else "" for s in ("code", "prose")
    ]
    return f"| {name} | {counts['messages']:,} | {shares[0]} | {shares[1]} |"


def _recorded(fitting: bool) -> dict[str, Iterable[Case]]:
    wrapped = partial(conversations.outputs_wrapped, fitting)
    return {
        "real output, as the agent sent it": conversations.outputs_as_sent(fitting),
        "real output, as other agents wrap it": wrapped(conversations.OTHER_WRAPPINGS),
        "real output, in meaningless tags": wrapped(conversations.UNTELLING_WRAPPINGS),
        "real models' prose": conversations.models_prose(fitting),
        "real issue reports without their fences": conversations.reports_without_fences(fitting),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[7001, 7002, 7003, 7004])
    parser.add_argument(
        "--tuning", action="store_true", help="use only what the fit used, and print each miss"
    )
    options = parser.parse_args()
    rng, fitting = random.Random(options.seeds[0]), options.tuning

    groups: dict[str, list[Case]] = defaultdict(list)
    for seed in options.seeds:
        for case in corpus.build(seed, 2_700):
            groups[corpus.FORMS[case.form]].append(case)
    others = {
        "issue reports": more_forms.reports(rng, fitting),
        "manuals without their fences": more_forms.manual_excerpts(rng, 1_000, fitting),
        "prose in other languages": more_forms.foreign_prose(rng, 500, fitting),
        "prompts in tags and quotes": more_forms.prompts(rng, 500),
    }
    for lang in ("java", "rust", *(() if fitting else more_forms.LEFT_OUT_LANGUAGES)):
        note = " (left out of the fit)" if lang in more_forms.LEFT_OUT_LANGUAGES else ""
        others[f"unfenced {lang}{note}"] = more_forms.other_language(rng, lang, 600)

    rows = {name: tally(cases, with_a_name, fitting) for name, cases in groups.items()}
    rows["all five"] = sum(rows.values(), Counter())
    rows |= {name: tally(cases, with_a_name, fitting) for name, cases in others.items()}
    details = [*contact_details(rng, 2_000, fitting), *contacts_in_code(rng, 700, fitting)]
    rows["emails in contact details, and in code like them"] = tally(
        details, with_the_email_preset, fitting
    )
    rows |= {name: tally(cases, as_written, fitting) for name, cases in _recorded(fitting).items()}
    print("| Messages | Count | Code kept | Prose scrubbed |\n|---|---|---|---|")
    print("\n".join(_row(name, counts) for name, counts in rows.items() if counts))
    if not conversations.are_at_hand():
        print(
            "\nSet HOPDIFF_CONVERSATIONS to a folder of recorded runs to measure on real text too."
        )

    texts = [case.text for cases in groups.values() for case in cases]
    print(f"\nOrdinary text: {sum(map(len, texts)) / 1e6 / _seconds(texts):.1f} MB/s")
    times = sorted((_seconds([text]), name) for name, text in PATHOLOGICAL.items())
    print(f"Slowest of {len(times)} pathological texts of 200 KB:")
    print(", ".join(f"{name} {seconds:.2f} s" for seconds, name in times[::-1][:4]))


def _seconds(texts: list[str]) -> float:
    started = time.process_time()
    for text in texts:
        find_spans(text)
    return time.process_time() - started


if __name__ == "__main__":
    main()
