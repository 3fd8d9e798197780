"""Fit the line scorer's weights, and write them to integrity/spans/line_model/weights.py.

The model is a two-state linear-chain conditional random field with an L2 penalty. Its data is
built from this system's files, so another system gives slightly different weights.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy import optimize, sparse
from scipy.special import logsumexp

from hopdiff.integrity.spans import finder
from hopdiff.integrity.spans.line_model import weights as line_weights
from hopdiff.integrity.spans.line_model.scorer import Unit, read_units

from . import corpus, more_forms
from .corpus import Case

SEED = 1
PENALTY = 4.0
FEWEST_USES = 12
MOST_LINES = 45
_USEFUL_FORMS = ("unfenced", "fragment", "prose")

Example = tuple[list[Unit], list[bool]]


def cases(rng: random.Random) -> Iterator[Case]:
    for case in corpus.build(SEED, 12_000):
        wanted = corpus.FORMS[case.form] in _USEFUL_FORMS or rng.random() < 0.08
        if wanted and case.lang not in more_forms.LEFT_OUT_LANGUAGES:
            # With no prose beside it, a short snippet is the hardest to tell.
            yield from [case] * (3 if case.form == "bare" else 1)
    for lang in more_forms.FITTED_LANGUAGES:
        yield from more_forms.other_language(rng, lang, 300 if lang in ("java", "rust") else 80)
    yield from more_forms.manual_excerpts(rng, 700, fitting=True)
    yield from more_forms.foreign_prose(rng, 400, fitting=True)
    yield from more_forms.prompts(rng, 700)
    for _ in range(4):
        yield from more_forms.reports(rng, fitting=True)


def example(rng: random.Random, case: Case) -> Example:
    text = rng.choice([case, case.marked("Name"), case.marked("name")]).text
    text = finder.blank_out(text, finder.delimited_spans(text))
    units = read_units(text)[:MOST_LINES]
    return units, [case.line_labels[text.count("\n", 0, unit.char_start)] == "c" for unit in units]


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
        forward[lines] = logsumexp(before[lines, :, None] + potentials[lines], axis=1)
    for lines in reversed(steps[1:]):
        backward[lines - 1] = logsumexp(potentials[lines] + backward[lines, None, :], axis=2)
    total = logsumexp(forward + backward, axis=1)
    chances = np.exp(before[:, :, None] + potentials + backward[:, None, :] - total[:, None, None])
    return total[position == 0].sum(), chances


def fit(examples: list[Example]) -> tuple[dict[str, float], dict[str, list[float]]]:
    units = [unit for message, _ in examples for unit in message]
    line_names, lines = matrix([unit.line.features for unit in units])
    step_names, steps = matrix([dict.fromkeys(unit.step, 1.0) for unit in units])
    position = np.array([at for message, _ in examples for at in range(len(message))])
    now = np.array([label for _, labels in examples for label in labels], dtype=int)
    truth = np.zeros((len(units), 2, 2))
    truth[np.arange(len(units)), np.where(position, np.roll(now, 1), 0), now] = 1

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # Prose to prose scores 0. The other three are: enter code, leave it, stay in it.
        potentials = np.zeros((len(units), 4))
        potentials[:, 1:] = steps @ weights[len(line_names) :].reshape(-1, 3)
        potentials = potentials.reshape(-1, 2, 2)
        potentials[:, :, 1] += (lines @ weights[: len(line_names)])[:, None]
        log_total, chances = marginals(potentials, position)
        excess = chances - truth
        slopes = [
            lines.T @ excess[:, :, 1].sum(axis=1),
            (steps.T @ excess.reshape(-1, 4)[:, 1:]).ravel(),
        ]
        value = log_total - (potentials * truth).sum() + PENALTY * weights @ weights / 2
        return value, np.concatenate(slopes) + PENALTY * weights

    start = np.zeros(len(line_names) + 3 * len(step_names))
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 350}).x
    best = best.round(1) + 0.0
    step_weights = best[len(line_names) :].reshape(-1, 3).tolist()
    return dict(zip(line_names, best.tolist(), strict=False)), dict(
        zip(step_names, step_weights, strict=True)
    )


def main() -> None:
    rng = random.Random(SEED)
    examples = [found for case in cases(rng) if (found := example(rng, case))[0]]
    lines, steps = fit(examples)
    table = [
        '"""Written by `make fit-spans`. Above zero is evidence of code."""\n',
        "LINE_WEIGHTS = {",
        *(f'    "{name}": {weight},' for name, weight in lines.items() if abs(weight) > 0.25),
        "}\n\n# For entering code, leaving it and staying in it. Staying in prose scores 0.",
        "STEP_WEIGHTS = {",
        *(f'    "{name}": {tuple(weights)},' for name, weights in steps.items()),
        "}\n",
    ]
    Path(line_weights.__file__).write_text("\n".join(table))
    print(f"Fitted on {len(examples):,} messages.")


if __name__ == "__main__":
    main()
