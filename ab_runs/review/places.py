"""Find a finding's lines again after its file has changed, so that its sign-off moves with them."""

import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from msgspec.structs import replace

from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling, rule_on
from ...integrity.evidence.quotes import Quote
from ...integrity.margins import squeezed
from ...integrity.redaction import without_secrets
from .reviewed_code import DiffRow, Excerpt, ReviewedCode, lines_of
from .state import Anchor, Survivor

_NEIGHBOURS = 3


class Places:
    def __init__(self, subject: ReviewedCode) -> None:
        self._subject = subject
        self._listing = cache(self._read_listing)

    def pin(self, finding: Finding, ruling: Ruling) -> Survivor:
        """Tie a finding that passed the gate to its lines, so that they can be found again."""
        listing = self._listing(str(ruling.file), False)
        placed = replace(finding, file=ruling.file, line=ruling.line)
        return Survivor(placed, ruling, anchor=listing.anchor_of(ruling))

    def pin_to_deleted_lines(self, finding: Finding, excerpt: Excerpt) -> Survivor | None:
        """The gate rules on the lines that the excerpt deleted, as if they were a file."""
        file, listing = excerpt.file, self._listing(excerpt.file, True)
        earlier = takewhile(lambda other: other != excerpt, self._subject.by_file[file])
        # Blank lines stand for the file's earlier hunks, which may have deleted the same text.
        lines = [""] * sum(len(_deleted_rows(other)) for other in earlier)
        lines += [row.text for row in _deleted_rows(excerpt)]
        ruling = rule_on(replace(finding, line=None), file, "\n".join(lines), "trimmed")
        if not ruling.accepted:
            return None
        ruling = replace(ruling, reason="the quote is of lines that the diff deleted")
        pinned = Survivor(replace(finding, file=file), ruling, anchor=listing.anchor_of(ruling))
        return listing.moved(pinned, (ruling.line or 1) - 1)

    def follow(self, survivor: Survivor) -> Survivor | None:
        """Return a copy at the place where its lines now are, or nothing if they are gone."""
        listing = self._listing(survivor.finding.file, survivor.quotes_deleted_lines)
        assert survivor.anchor
        index = listing.find(survivor.anchor, survivor.lines.start)
        return None if index is None else listing.moved(survivor, index)

    def _read_listing(self, file: str, deleted: bool) -> "_Listing":
        lines = lines_of(self._subject.source(file))
        if not deleted:
            return _Listing([DiffRow(text, n) for n, text in enumerate(lines, start=1)], deleted)
        rows = (row for e in self._subject.by_file.get(file, ()) for row in _deleted_rows(e))
        return _Listing([DiffRow(text, min(line, len(lines))) for text, line in rows], deleted)


def anchor_from_its_quote(survivor: Survivor) -> Anchor:
    """With no neighbours, the copy that is nearest to its old line is taken."""
    quote, count = Quote(survivor.finding.quote), len(survivor.lines)
    first = _digest(survivor.ruling.source_line or "")
    spelled = ([*map(_digest, text.strip("\n").split("\n"))] for text in quote.spellings)
    fitting = [lines for lines in spelled if len(lines) == count]
    lines = next((lines for lines in fitting if lines[0] == first), None)
    return Anchor(lines or (fitting[-1] if fitting else [first]), [], 1)


def _deleted_rows(excerpt: Excerpt) -> list[DiffRow]:
    """A gap stands for every other row, so that no quote runs from one deletion into the next."""
    gap = DiffRow("\0", 0)
    rows = (DiffRow(text[1:], line) if text[0] == "-" else gap for text, line in excerpt.rows)
    return [*rows, gap]


class _Listing:
    """The lines that a quote may come from, each with its place in the file."""

    def __init__(self, rows: Sequence[DiffRow], is_deleted: bool) -> None:
        self._rows, self._is_deleted = rows, is_deleted
        self.digests = [_digest(row.text) for row in rows]

    def anchor_of(self, ruling: Ruling) -> Anchor:
        index = (ruling.line or 1) - 1
        return self._anchor_at(index, self.digests[index : ruling.last_line])

    def find(self, anchor: Anchor, old_line: int) -> int | None:
        """Of several copies, take the one among the same neighbours."""

        def familiar(index: int) -> int:
            around = self._neighbours(index, len(anchor.lines))
            return sum(now == then for now, then in zip(around, anchor.neighbours, strict=False))

        copies = self._copies(anchor.lines)
        if not copies:
            return None
        best = max(copies, key=lambda i: (familiar(i), -abs(self._rows[i].line - old_line)))
        # If a copy has gone it may have been this one, and its sign-off must not pass to another.
        is_in_doubt = len(copies) < anchor.copies and familiar(best) <= _NEIGHBOURS
        return None if is_in_doubt else best

    def moved(self, survivor: Survivor, index: int) -> Survivor:
        assert survivor.anchor
        anchor, ruling = self._anchor_at(index, survivor.anchor.lines), survivor.ruling
        line, last_line = self._rows[index].line, self._rows[index + len(anchor.lines) - 1].line
        if line != ruling.line and not self._is_deleted:
            ruling = replace(ruling, reason=f"the quote is at line {line}")
        return replace(
            survivor,
            finding=replace(survivor.finding, line=line),
            ruling=replace(ruling, line=line, last_line=last_line),
            anchor=anchor,
        )

    def _anchor_at(self, index: int, lines: list[str]) -> Anchor:
        neighbours = self._neighbours(index, len(lines))
        return Anchor(lines, neighbours, len(self._copies(lines)), self._is_deleted)

    def _copies(self, lines: list[str]) -> list[int]:
        starts = (i for i, digest in enumerate(self.digests) if [digest] == lines[:1])
        return [i for i in starts if self.digests[i : i + len(lines)] == lines]

    def _neighbours(self, index: int, length: int) -> list[str]:
        before = range(index - _NEIGHBOURS, index)
        after = range(index + length, index + length + _NEIGHBOURS)
        return [self.digests[i] if 0 <= i < len(self.digests) else "" for i in (*before, *after)]


def _digest(line: str) -> str:
    """Spacing is ignored. Secrets are masked, since a short one could be guessed from a digest."""
    shown = squeezed(without_secrets(line))
    return hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:12]
