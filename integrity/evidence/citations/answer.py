"""Say which words of an answer each citation stands for.

Code and the list of references make no claims, and are left out.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ...spans import find_spans
from .markers import Marker, SourceName, SourceNames, find_markers, numbers_between
from .references import without_references
from .sentences import CITED, sentences
from .vocabulary import REPORTING_VERB
from .wording import Wording

# Some assistants wrap the words that they cite in a tag, which is no part of the claim.
_WRAPPING = re.compile(r"\[cite_start\]|</(?:cite|ref|source|citation|co(?:: ?[\d,]+)?)>")
_BETWEEN_MARKERS = re.compile(r"[ \t]{0,2}(?:[,;，、]|and|&|(?P<dash>[-–]))?[ \t]{0,2}")
_INDEXED_NAME = re.compile(r"(?:[A-Za-z_]\d{0,3}|[)\]])\Z")
_USED_AS_A_VALUE = re.compile(r" ?[-+*/<>!=]?=| [+*/<>] |[+*/]\w|[(\[]|\.[a-z_]")
# A marker after the full stop, or alone on the next line, belongs to the sentence before it.
_MARKER_AFTER_THE_STOP = re.compile(
    rf"""(?<![.!?。！？]) ([.!?。！？]++) ["'”’)*_]*+ [ \t]*+
    (?:\n[ \t]*+(?={CITED}\.?[ \t]*+$))? {CITED} (?!,|:|\ {REPORTING_VERB}) \.?""",
    re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTION = re.compile(
    rf"""(?:\b(?:according\ to|as\ (?:stated|noted|reported|shown|described|mentioned)\ (?:in|by)
               |based\ on|per|see|sources?:?)\ )? \(?{CITED}\)?
    (?:\ (?:also\ )?{REPORTING_VERB}(?:\ that\b)?)?""",
    re.IGNORECASE | re.VERBOSE,
)


def cited_sentences(
    answer: str, names: SourceNames
) -> Iterator[tuple[str, tuple[SourceName, ...]]]:
    """Yield each sentence, or each clause that has a marker of its own, with what it cites."""
    answer = answer.replace(CITED, "")
    marked, runs = _with_placeholders(answer, find_markers(answer, names))
    marked, runs = without_references(_WRAPPING.sub("", marked), runs)
    remaining = iter(runs)
    for sentence in _with_lone_markers_joined(_MARKER_AFTER_THE_STOP.sub(rf"{CITED}\1 ", marked)):
        for clause in _clauses(sentence):
            cited = [name for run in islice(remaining, clause.count(CITED)) for name in run]
            text = _claim_in(clause)
            if cited or (any(map(str.isalpha, text)) and not text.startswith("#")):
                yield text, tuple(dict.fromkeys(cited))


def _claim_in(clause: str) -> str:
    text = _ATTRIBUTION.sub(CITED, " ".join(clause.split()))
    return text.replace(f" {CITED}", "").replace(CITED, "").lstrip(",;:，、 ")


def _with_lone_markers_joined(text: str) -> Iterator[str]:
    """Markers with no words of their own, as in "Sources: [1]", cite the sentence before them."""
    held = list[str]()
    for sentence in sentences(text):
        if held and CITED in sentence and not any(map(str.isalnum, _claim_in(sentence))):
            held.append(CITED * sentence.count(CITED))
            continue
        yield "".join(held)
        held = [sentence]
    yield "".join(held)


def _clauses(sentence: str) -> list[str]:
    """Return each clause with its own marker, if each says enough to be checked alone."""
    *marked, rest = sentence.split(CITED)
    if len(marked) < 2:
        return [sentence]
    clauses = [clause + CITED for clause in marked]
    clauses[-1] += rest
    return clauses if all(map(_says_enough, clauses)) else [sentence]


def _says_enough(clause: str) -> bool:
    wording = Wording(_claim_in(clause))
    return len(wording.words) >= (2 if wording.figures else 3)


def _with_placeholders(
    answer: str, markers: Sequence[Marker]
) -> tuple[str, list[list[SourceName]]]:
    """Return the answer without fenced code, and with one character for each run of markers."""
    runs = _runs(answer, markers)
    layer_at = _code_layers(answer, runs)
    characters = [
        c if layer != "fence" or c == "\n" else ""
        for c, layer in zip(answer, layer_at, strict=False)
    ]
    citing = [run for run in runs if not _is_code(run, answer, layer_at)]
    for run in citing:
        characters[run.start : run.end] = [CITED] + [""] * (run.end - run.start - 1)
    return "".join(characters), [run.cited for run in citing]


def _code_layers(answer: str, runs: Sequence[Marker]) -> list[str]:
    """Name the span layer that calls each character code. An indent alone is only a guess."""
    # With its markers in, "Paris[1]" would look like code itself.
    characters = list(answer)
    for run in runs:
        stands_alone = not answer[run.start - 1 : run.start].strip()
        # Spaces alone would indent the line that a marker opens.
        characters[run.start : run.end] = ("A" * stands_alone).ljust(run.end - run.start)
    layer_at = [""] * (len(answer) + 1)
    for start, end, layer in find_spans("".join(characters)):
        is_an_indent = layer == "markdown" and answer[start] not in "`~"
        layer_at[start:end] = ["lines" if is_an_indent else layer] * (end - start)
    return layer_at


def _runs(answer: str, markers: Sequence[Marker]) -> list[Marker]:
    """Join markers that stand together, as [1][2] and [1], [2] and [1]-[3] do."""
    runs = list[Marker]()
    for marker in markers:
        joint = _BETWEEN_MARKERS.fullmatch(answer, runs[-1].end, marker.start) if runs else None
        if not joint:
            runs.append(marker._replace(cited=list(marker.cited)))
            continue
        cited = runs[-1].cited
        if joint["dash"] and isinstance(cited[-1], int) and isinstance(marker.cited[0], int):
            cited += numbers_between(cited[-1], marker.cited[0])
        cited += marker.cited
        runs[-1] = runs[-1]._replace(end=marker.end)
    return runs


def _is_code(run: Marker, answer: str, layer_at: list[str]) -> bool:
    if layer_at[run.start] in ("fence", "markdown"):
        return True
    follows_a_name = _INDEXED_NAME.search(answer[max(run.start - 4, 0) : run.start])
    return bool(
        run.could_be_an_index
        and follows_a_name
        and (
            layer_at[run.start - 1] in ("lines", "fragment")
            or _USED_AS_A_VALUE.match(answer, run.end)
        )
    )
