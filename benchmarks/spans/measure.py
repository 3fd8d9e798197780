"""Put a name at every probe, scrub it with the real scrubber, and count what happened to each."""

import argparse
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.text import decide
from hopdiff.integrity.spans import find_spans

from . import corpus, more_forms
from .corpus import Case
from .pathological import PATHOLOGICAL

RULES = [Rule("name", Words(["Zephyrine"]))]


def tally(cases: Iterable[Case], show_misses: bool = False) -> Counter[str]:
    counts: Counter[str] = Counter()
    for number, unmarked in enumerate(cases):
        case = unmarked.marked("Zephyrine" if number % 2 else "zephyrine")
        edited = {edit.char_start for edit in decide(case.text, RULES).edits}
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

    rows = {name: tally(cases, fitting) for name, cases in groups.items()}
    rows["all five"] = sum(rows.values(), Counter())
    rows |= {name: tally(cases, fitting) for name, cases in others.items()}
    print("| Messages | Count | Code kept | Prose scrubbed |\n|---|---|---|---|")
    print("\n".join(_row(name, counts) for name, counts in rows.items()))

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
