"""Fit the line model's weights, and write them to the two .tsv files in integrity/spans.

The model is a two-state linear-chain conditional random field with an L2 penalty. Its data is
the fitting half of the recorded runs, and messages built from this system's files, so another
system gives slightly different weights.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

from hopdiff.integrity.spans import finder
from hopdiff.integrity.spans.contact_details import as_words
from hopdiff.integrity.spans.line_model import Unit, read_units

from . import conversations, corpus, more_forms
from .contacts import contact_details, contacts_in_code
from .corpus import Case

SEED = 1
PENALTY = 4.0
FEWEST_USES = 12
MOST_LINES = 45
_USEFUL_FORMS = ("unfenced", "fragment", "prose")
_RECORDED_FORMS = ("real answer", "real output", "real report")
_RULED_OUT = {"p": (0, -1e3), "c": (-1e3, 0), "?": (0, 0)}
"""Added to the scores of prose and of code, these leave only what a line's label allows."""

Example = tuple[list[Unit], str]


def cases(rng: random.Random) -> Iterator[Case]:
    for case in corpus.build(SEED, 20_000):
        wanted = corpus.FORMS[case.form] in _USEFUL_FORMS or rng.random() < 0.08
        if wanted and case.lang not in more_forms.LEFT_OUT_LANGUAGES:
            # With no prose beside it, a short snippet is the hardest to tell.
            yield from [case] * (3 if case.form == "bare" else 1)
    for lang in more_forms.FITTED_LANGUAGES:
        yield from more_forms.other_language(rng, lang, 300 if lang in ("java", "rust") else 80)
    yield from more_forms.manual_excerpts(rng, 1_000, fitting=True)
    yield from more_forms.foreign_prose(rng, 400, fitting=True)
    yield from more_forms.prompts(rng, 700)
    for _ in range(6):
        yield from more_forms.reports(rng, fitting=True)
    yield from more_forms.interleaved(rng, 600)
    yield from contact_details(rng, 300, fitting=True)
    yield from contacts_in_code(rng, 450, fitting=True)
    # The runs hold thousands of answers from three models, and few reports from many people.
    yield from list(conversations.models_prose(fitting=True))[::4]
    yield from list(conversations.answers_without_markup(fitting=True))[::8]
    yield from list(conversations.outputs_pasted(rng, fitting=True))[::3]
    yield from list(conversations.reports_without_fences(fitting=True)) * 2


def examples_in(rng: random.Random, case: Case) -> Iterator[Example]:
    """A long message is cut up, because the fit takes one step for each line of the longest."""
    if case.form == "contact":
        text = rng.choice([case.text, as_words(case.text, [probe[:2] for probe in case.probes])])
    elif case.form in _RECORDED_FORMS:
        text = case.text
    else:
        text = rng.choice([case, case.marked("Name"), case.marked("name")]).text
    text = finder.blank_out(text, finder.delimited_spans(text))
    units = read_units(text)
    labels = "".join(case.line_labels[text.count("\n", 0, unit.char_start)] for unit in units)
    for first in range(0, len(units), MOST_LINES):
        yield units[first : first + MOST_LINES], labels[first : first + MOST_LINES]


def matrix(rows: list[Mapping[str, float]]) -> tuple[list[str], sparse.csr_array]:
    uses = Counter(name for row in rows for name in row)
    names = sorted(name for name, count in uses.items() if count >= FEWEST_USES)
    column = {name: index for index, name in enumerate(names)}
    cells = [(v, r, column[n]) for r, row in enumerate(rows) for n, v in row.items() if n in column]
    values, row_numbers, columns = zip(*cells, strict=True)
    return names, sparse.csr_array((values, (row_numbers, columns)), shape=(len(rows), len(names)))


def marginals(potentials: np.ndarray, position: np.ndarray) -> tuple[float, np.ndarray]:
    """Run forward-backward over all messages at once. The axes are line, state before and state."""
    forward, backward = np.zeros((len(position), 2)), np.zeros((len(position), 2))
    before = np.tile([0.0, -np.inf], (len(position), 1))
    steps = [np.flatnonzero(position == at) for at in range(position.max() + 1)]
    for at, lines in enumerate(steps):
        if at:
            before[lines] = forward[lines - 1]
        forward[lines] = np.logaddexp.reduce(before[lines, :, None] + potentials[lines], axis=1)
    for lines in reversed(steps[1:]):
        backward[lines - 1] = np.logaddexp.reduce(
            potentials[lines] + backward[lines, None, :], axis=2
        )
    total = np.logaddexp.reduce(forward + backward, axis=1)
    chances = np.exp(before[:, :, None] + potentials + backward[:, None, :] - total[:, None, None])
    return total[position == 0].sum(), chances


def fit(examples: list[Example]) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    units = [unit for message, _ in examples for unit in message]
    line_names, lines = matrix([unit.line.features for unit in units])
    step_names, steps = matrix([dict.fromkeys(unit.step, 1.0) for unit in units])
    position = np.array([at for message, _ in examples for at in range(len(message))])
    ruled_out = np.array([[_RULED_OUT[label]] for _, labels in examples for label in labels])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # Prose to prose scores 0. The other three are: enter code, leave it, stay in it.
        potentials = np.zeros((len(units), 4))
        potentials[:, 1:] = steps @ weights[len(line_names) :].reshape(-1, 3)
        potentials = potentials.reshape(-1, 2, 2)
        potentials[:, :, 1] += (lines @ weights[: len(line_names)])[:, None]
        log_total, chances = marginals(potentials, position)
        log_allowed, truth = marginals(potentials + ruled_out, position)
        excess = chances - truth
        slopes = [
            lines.T @ excess[:, :, 1].sum(axis=1),
            (steps.T @ excess.reshape(-1, 4)[:, 1:]).ravel(),
        ]
        value = log_total - log_allowed + PENALTY * weights @ weights / 2
        return value, np.concatenate(slopes) + PENALTY * weights

    # Features differ ten thousandfold in how often they occur. Unscaled, the search crawls.
    uses = np.concatenate([lines.sum(axis=0), np.repeat(steps.sum(axis=0), 3)])
    scale = (PENALTY + uses / 100) ** -0.5

    def scaled_loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(scaled * scale)
        return value, slope * scale

    found = optimize.minimize(
        scaled_loss, np.zeros_like(scale), jac=True, method="L-BFGS-B", options={"ftol": 1e-7}
    )
    best = (found.x * scale).round(2) + 0.0
    line_weights = best[: len(line_names), None].tolist()
    step_weights = best[len(line_names) :].reshape(-1, 3).tolist()
    return dict(zip(line_names, line_weights, strict=True)), dict(
        zip(step_names, step_weights, strict=True)
    )


def write(name: str, columns: list[str], weights: Mapping[str, list[float]]) -> None:
    rows = [["feature", *columns], *([feature, *row] for feature, row in weights.items())]
    table = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    Path(finder.__file__).with_name(name).write_text(table, encoding="utf-8")


def main() -> None:
    if not conversations.are_at_hand():
        raise SystemExit("Set HOPDIFF_CONVERSATIONS to a folder of recorded runs to fit on.")
    rng = random.Random(SEED)
    examples = [example for case in cases(rng) for example in examples_in(rng, case)]
    lines, steps = fit(examples)
    write("line_weights.tsv", ["evidence of code"], lines)
    write("step_weights.tsv", ["entering code", "leaving it", "staying in it"], steps)
    print(f"Fitted on {len(examples):,} messages.")


if __name__ == "__main__":
    main()
