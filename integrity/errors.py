"""Bad input raises one of these. Corruption is never an exception, because it is a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave is wrong. The message is one line, fit to show as it is."""


class Unreadable(InputError):
    """A body cannot be decoded or parsed. The message never quotes the body."""


class TooDeep(Unreadable):
    """JSON is nested more deeply than hopdiff reads. It may well be valid, so this is no damage."""

    def __init__(self, message: str = "JSON nested too deeply") -> None:
        super().__init__(message)


class TooLarge(InputError):
    """A body is past its limit."""


@contextmanager
def errors_from(place: object) -> Iterator[None]:
    """Put the name of a file, or of a place in one, before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
