"""Decide what the rules make of each string of a request, by the field that it stands in.

A few kinds of string are exempt. Every other one is scrubbed or watched.
"""

import base64
import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from ..dialects import shape
from ..dialects.shape import TOOL_TRAFFIC, JsonKind, Role, Segment
from ..edits import Edit, apply_edits
from ..jsontext.node import Path
from ..jsontext.values import well_formed
from ..printed.origins import Origin
from ..printed.sections import Attachment, attachments_in
from ..redaction import is_credential
from ..rules.presets import secrets_and
from ..rules.rule import Rule
from .decisions import NOTHING, Decisions, SentOn, combined, in_sequence, replaced, watch
from .masking import Mask, Spellings, is_models_own
from .omission import omit_matches, with_the_rest
from .output import FindOrigin, Reach, decide_in_output, decide_in_prose, known

_LONGEST_NAME = 40
_NAMES_WHAT_IS_USED = re.compile(r"^name$|ur[il]$", re.IGNORECASE)


_DATA_URL = re.compile(r"data:[^,\s]{0,200};base64,[\w+/=\r\n-]*", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]*", re.ASCII)
_LONGEST_KEY = 8_192
"""A longer run of base64 is binary data wherever it stands."""

_NOT_TEXT = re.compile(rb"^%PDF|[\x00-\x08]")
_NAMES_DATA = re.compile(r"(^|_)data$")
_FEWEST_DATA_CHARS = 256
"""A shorter string in a field that is only called "data" may as well be a name or a key."""

_NAMES_AN_ID = re.compile(r"(^|_)(ids?|identifier)$|[a-z]Id$")
_NAMES_A_TOKEN = re.compile(
    r"^(type|role|status|prompt_cache_key|conversation|container|cachedContent)$"
    rf"|(^|_)(model|signature)$|[a-z]Signature$|^encrypted_|{_NAMES_AN_ID.pattern}"
)
_CLIENTS_OWN = frozenset({"metadata", "labels", "attributes"})
"""The client names the fields of these objects, so a "role" there is none of the API's labels."""

# A client may fill an id with an address or a sentence, and that is no longer only an id.
_NOT_IN_A_TOKEN = re.compile(r"[\s@]")


class KnownKeys(NamedTuple):
    """Earlier turns show what these are, and their looks do not."""

    made_up: frozenset[str] = frozenset()
    """The model wrote these itself, so they are no secrets."""

    passwords: frozenset[str] = frozenset()
    """Only a name beside them gave these away, and they are secrets without that name too."""


class Decided(NamedTuple):
    segment: Segment
    decisions: Decisions


class FieldRules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._in_results = _reach(rules, lambda rule: rule.tool_results)
        self._in_files = _reach(rules, lambda rule: bool(rule.stand_ins))

    def knowing(self, keys: KnownKeys) -> "FieldRules":
        def informed(rule: Rule) -> Rule:
            made_up = () if rule.in_code == "block" else map(str.casefold, keys.made_up)
            find = secrets_and(sorted(keys.passwords)) if keys.passwords else rule.find
            return replace(rule, find=find, ignored=rule.ignored.union(made_up))

        return FieldRules([informed(rule) if rule.finds_keys else rule for rule in self._rules])

    def decide(
        self,
        segments: Sequence[Segment],
        origin_at: Callable[[Path], Origin],
        mask: Mask | None,
        is_unmatched: Callable[[str], bool],
    ) -> list[Decided]:
        """Return the decisions on the segments that are not exempt, in their order."""
        decided, mask = list[Decided](), mask or Mask(Spellings(), 0, None, b"")
        for segment in segments:
            origin = partial(origin_at, segment.path)
            if any(in_a_document := self._in_encoded(segment, origin)):
                decided.append(Decided(segment, in_a_document))
            elif not is_exempt(segment):
                decided.append(Decided(segment, self._decide(segment, origin, mask, is_unmatched)))
        return decided

    def in_prose(self, text: str, origin: FindOrigin) -> Decisions:
        """A file that an agent has put into a message is read as a tool's result would be."""
        decided = decide_in_prose(text, Reach(self._rules, ()))
        files = list(attachments_in(text)) if self._in_files.editing else []
        if not files:
            return decided
        in_files = in_sequence(
            self.in_a_file(text[start:end], known(named) if named else origin).shifted(start)
            for start, end, named in files
        )
        # A plain replacement reaches prose wherever it stands.
        plain = {rule.name for rule in self._in_files.watching if rule.in_code != "omit"}
        around = decided._replace(
            edits=[e for e in decided.edits if e.rule in plain or _is_outside(files, e)],
            sent_on=[match for match in decided.sent_on if _is_outside(files, match)],
            omitted=[match for match in decided.omitted if _is_outside(files, match)],
        )
        decided = combined(in_files, around)
        # An edit that reached into a file is gone, and what it hid shows again.
        seen = watch(text, self._rules, "attached file").sent_on
        return with_the_rest(well_formed(text), decided, seen)

    def in_a_file(self, text: str, origin: FindOrigin) -> Decisions:
        return decide_in_output(text, origin, self._in_files)

    def _decide(
        self, segment: Segment, origin: FindOrigin, mask: Mask, is_unmatched: Callable[[str], bool]
    ) -> Decisions:
        _, role, text, _, form, within, _ = segment
        is_named = form is JsonKind.STRING and role in TOOL_TRAFFIC and within.is_unnamed
        lead = f'{_name_of(segment)[-_LONGEST_NAME:]}: "' if is_named else ""
        is_models = is_models_own(segment)
        if is_unmatched(lead + text) and not (is_models and mask.knows_a_value_in(segment)):
            return NOTHING
        if is_models:
            return mask.decide(segment, self._rules, lead)
        if form is JsonKind.STRING and role is Role.PROSE:
            return mask.retold(text, self.in_prose(text, origin))
        if form is JsonKind.STRING and role is Role.TOOL_RESULT:
            return mask.retold(text, decide_in_output(text, origin, self._in_results, lead))
        if form is JsonKind.STRING and role is Role.DOCUMENT and not within.is_models:
            return self.in_a_file(text, origin)
        return self._elsewhere(segment)

    def _elsewhere(self, segment: Segment) -> Decisions:
        _, role, text, _, form, within, _ = segment
        where = "tool traffic" if role in TOOL_TRAFFIC else "not a prose field"
        decided = watch(text, self._rules, "signed turn" if within.is_signed else where)
        if not decided.sent_on:
            return NOTHING
        if form is JsonKind.KEY and role is Role.TOOL_RESULT:
            whole = (m.match for m in decided.sent_on if m[1:3] == (0, len(text)))
            editable = [m for m in whole if m.rule.stand_ins and m.rule.tool_results]
            decided = combined(replaced(text, editable), decided)
        return omit_matches(well_formed(text), decided) if is_omittable(segment) else decided

    def _in_encoded(self, segment: Segment, origin: FindOrigin) -> Decisions:
        """Base64 cannot be edited in part, so one edit takes all of it."""
        if (encoded := encoded_text(segment)) is None:
            return NOTHING
        inner, place = self.in_a_file(encoded.text, origin), (encoded.char_start, len(segment.text))
        decided = inner._replace(edits=()).moved(lambda start, end: place)
        if not inner.edits:
            return decided
        edited = encoded.with_text(apply_edits(encoded.text, inner.edits))
        return decided._replace(edits=[Edit(inner.edits[0].rule, *place, edited)])


def _reach(rules: Sequence[Rule], edits: Callable[[Rule], bool]) -> Reach:
    return Reach([rule for rule in rules if edits(rule)], [r for r in rules if not edits(r)])


def _is_outside(files: Sequence[Attachment], found: Edit | SentOn) -> bool:
    at = bisect_right(files, found.char_start, key=attrgetter("char_end"))
    return at == len(files) or found.char_end <= files[at].char_start


def _is_the_providers(segment: Segment) -> bool:
    """Thinking, and what a provider's own tool printed, came from there and may be signed."""
    is_in_a_turn = segment.within.is_models and not is_models_own(segment)
    return is_in_a_turn or segment.noun == shape.REASONING.noun


def is_omittable(segment: Segment) -> bool:
    """A stand-in is no number, and a provider cannot call a name or fetch a URL that has one."""
    is_the_apis = segment.role in (Role.OPAQUE, Role.SETTING) and segment.form is JsonKind.STRING
    is_used = is_the_apis and _NAMES_WHAT_IS_USED.search(str(segment.path[-1]))
    return not (segment.form is JsonKind.NUMBER or is_used or _is_the_providers(segment))


def is_refused(rule: Rule, segment: Segment) -> bool:
    """Say whether a match that is left in this segment stops its request.

    Keys are omitted by default, and no default may refuse a conversation for good.
    """
    is_excused = rule.finds_keys or _is_the_providers(segment)
    return rule.in_code == "block" or (rule.in_code == "omit" and not is_excused)


def is_exempt(segment: Segment) -> bool:
    """Binary data, signatures, ids, labels, the model's name and credentials are exempt."""
    path, role, text, noun, form, _, _ = segment
    if form is not JsonKind.STRING:
        return form is JsonKind.KEY and len(path) == 1
    if is_binary(segment):
        return True
    # A tool's own JSON may use any of the API's names, for anything.
    if role in shape.CODE_ROLES or role is Role.PROSE:
        return False
    if noun in (shape.MODEL.noun, shape.SIGNATURE.noun) or is_credential(path):
        return True
    exempt_names = _NAMES_A_TOKEN if _CLIENTS_OWN.isdisjoint(path) else _NAMES_AN_ID
    return bool(exempt_names.search(_name_of(segment))) and not _NOT_IN_A_TOKEN.search(text)


def is_binary(segment: Segment) -> bool:
    _, role, text, noun = segment[:4]
    if text.startswith("data:"):
        return bool(_DATA_URL.fullmatch(text))
    if len(text) > _LONGEST_KEY and "\n" not in text.rstrip():
        return bool(_BASE64.fullmatch(text))
    may_be_data = role is Role.OPAQUE and len(text) >= _FEWEST_DATA_CHARS
    is_declared = may_be_data and _NAMES_DATA.search(_name_of(segment))
    return bool((is_declared or noun == shape.BINARY.noun) and _BASE64.fullmatch(text))


class Encoded(NamedTuple):
    char_start: int
    """The base64 runs from here to the end of its string."""

    text: str
    encoding: str

    def with_text(self, text: str) -> str:
        return base64.b64encode(text.encode(self.encoding, "surrogateescape")).decode()


def encoded_text(segment: Segment) -> Encoded | None:
    """Read a document in base64, if it is text. Bytes that are not UTF-8 are kept as they are."""
    if segment.form is not JsonKind.STRING or segment.role is not Role.OPAQUE:
        return None
    is_called_data = _NAMES_DATA.search(_name_of(segment))
    is_data = is_binary(segment) or (is_called_data and _BASE64.fullmatch(segment.text))
    if not is_data or segment.noun == shape.SIGNATURE.noun or segment.within.is_models:
        return None
    start = segment.text.find(",", 0, 220) + 1
    try:
        # An image or a sound gives itself away in its first bytes.
        encoding = encoding_of_text(_decoded(segment.text[start : start + 400]))
        text = encoding and _decoded(segment.text[start:]).decode(encoding, "surrogateescape")
    except ValueError:
        return None
    return Encoded(start, text, encoding) if text and encoding else None


def encoding_of_text(opening: bytes) -> str | None:
    """Return None for a file that opens as no text does."""
    if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16-le" if opening.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    return None if _NOT_TEXT.search(opening) else "utf-8"


def _decoded(encoded: str) -> bytes:
    whole = "".join(encoded.split()).rstrip("=")
    return base64.urlsafe_b64decode(whole[: len(whole) - (len(whole) % 4 == 1)] + "==")


def _name_of(segment: Segment) -> str:
    return next((step for step in reversed(segment.path) if isinstance(step, str)), "")
