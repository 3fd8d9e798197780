"""A refusal is an answer that hopdiff gives in place of the upstream."""

import json
import traceback
from typing import NamedTuple

from ...integrity.dialects.endpoint import Endpoint
from ...integrity.dialects.registry import DEFAULT_API, DIALECTS
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.sightings import Sighting, Sources
from ...integrity.verdicts import Comparison
from .headers import REFUSED


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Refusal(Exception):
    """`reason` is a short code for scripts. `message` is for people, and is safe to log.

    `excerpt` is the part of the message, if any, that quotes the request.
    """

    def __init__(
        self, reason: str, message: str, status: int | None = None, excerpt: str = ""
    ) -> None:
        super().__init__(message)
        self.reason, self.message, self._status, self.excerpt = reason, message, status, excerpt

    @property
    def is_failure(self) -> bool:
        return (self._status or 0) >= 500

    def again(self) -> "Refusal":
        """Return a copy without the traceback, whose frames hold the body."""
        return Refusal(self.reason, self.message, self._status, self.excerpt)

    def answer(self, endpoint: Endpoint | None) -> Answer:
        """Its body has the API's own error shape."""
        dialect = endpoint.dialect if endpoint else DIALECTS[DEFAULT_API]
        status = self._status or dialect.refusal_status
        headers = {"Content-Type": "application/json", REFUSED: self.reason}
        # Without hopdiff an SDK would retry a failed connection, so it may with hopdiff too.
        if status not in (502, 503, 504):
            headers["x-should-retry"] = "false"
        code, message = f"hopdiff_{self.reason.replace('-', '_')}", f"hopdiff: {self.message}"
        body = dialect.writer.error(status, code, message)
        # On an unknown path the client is unknown too, and some look for the message at the top.
        body |= {} if endpoint else {"message": message}
        headers |= dialect.writer.error_headers(status)
        return Answer(status, headers, json.dumps(body).encode())


def too_large(cause: str, is_an_upload: bool = False) -> Refusal:
    message = f"the body is too large: {cause} (limits.body_bytes)"
    if is_an_upload:
        message += '. To send it on unsearched, set the route\'s unknown_paths to "pass"'
    return Refusal("too-large", message, 413)


def timed_out(origin: object) -> Refusal:
    return Refusal("upstream-timeout", f"{origin} did not answer in time", 504)


def forbidden(sighting: Sighting, sources: Sources, may_quote: bool) -> Refusal:
    """An agent resends its history, so the message has to say how a conversation can go on."""
    rule, line = sighting.rule, sighting.line
    place = f"line {line} of {sources.safe_pointer(sighting.pointer)}"
    where = f" It is in {source}." if (source := sources.of(sighting.pointer, line)) else ""
    omit = '"omit" to leave out its line, or to ' if sighting.is_omittable else ""
    no_omission = "" if omit else " Nothing can be left out there."
    message = (
        f'rule "{rule.name}" matched in code, at {place}, and blocks that.{where}{no_omission}'
        " To go on, take it out of the request (rewind the conversation, or start a new one),"
        f' or set the rule\'s in_code to {omit}"alert" to send it on'
    )
    return Refusal("rule", message, excerpt=where if may_quote else "")


def corrupted(exchange_id: str, hop: str, found: Comparison) -> Refusal:
    what = _first_change(found, hop)
    message = f"the request was corrupted on its way ({what}) and was not sent to the model"
    return Refusal("corrupted", f"{message}; exchange {exchange_id}")


def corrupted_reply(exchange_id: str, found: Comparison) -> Refusal:
    what = _first_change(found, "gateway")
    message = f"the reply was corrupted on its way ({what}) and was stopped"
    return Refusal("corrupted", f"{message}; exchange {exchange_id}")


def _first_change(found: Comparison, hop: str) -> str:
    first = found.changes[0]
    return f"{first.kind} at {first.pointer[:200] or '/'}, hop {hop}"


def unreadable_match(rule: Rule) -> Refusal:
    return Refusal(
        "unknown-path",
        f'rule "{rule.name}" matched in a body whose shape hopdiff does not know, so it cannot be'
        " scrubbed. To go on, take the match out (`hopdiff scrub` does that for a file), or set"
        ' the route\'s unknown_paths to "pass" to send it as it is',
    )


def as_refusal(error: Exception) -> Refusal:
    """A bug fails closed."""
    if isinstance(error, Refusal):
        return error
    message = f"a bug in hopdiff stopped this request: {place_of(error)}"
    return Refusal("internal-error", message, 500)


def place_of(bug: Exception) -> str:
    """Its message could quote the payload, so only its kind and place are given."""
    frame = traceback.extract_tb(bug.__traceback__)[-1]
    return f"{type(bug).__name__} in {frame.name}, line {frame.lineno}"
