"""Say how an exchange ended, which its verdict does not: a failure is relayed `identical`.

It is worked out only here, in SQL, so that a count and a list cannot disagree.
"""

from enum import StrEnum

from .snapshots import Sql, holds


class Outcome(StrEnum):
    FAILED = "failed"
    CUT = "cut"
    REFUSED = "refused"
    LEFT = "left"
    UNSERVED = "unserved"  # Agents ask for things that they can do without.
    ANSWERED = "answered"

    @property
    def is_fault(self) -> bool:
        return self in (Outcome.FAILED, Outcome.CUT, Outcome.REFUSED)


ERROR_REPLY = "error-reply"
"""The reason for a failure that the upstream or the gateway sent, and hopdiff only relayed."""


# A quote inside a JSON string is escaped, so what is sought in the notes can only be their own key.
HAS_REFUSAL = holds("notes", '"refused":"')
_IS_SIDE_CALL = Sql(
    "CASE WHEN ? THEN method IN ('GET', 'HEAD', 'OPTIONS') ELSE api IS NULL OR path LIKE ? END",
    [HAS_REFUSAL, "%okens"],  # Each API's path for counting tokens ends so.
)
_REPORTS_AN_ERROR = Sql("alerts LIKE ?", ['%"event":"reply.malformed"%"kind":"error"%'])
"""A stream that has begun can no longer change its status, so it fails with a 200."""

OUTCOME = Sql(
    f"""CASE WHEN status >= 400 THEN CASE
        WHEN status IN (404, 405, 426, 501) AND ? THEN '{Outcome.UNSERVED}'
        WHEN status < 500 AND ? THEN '{Outcome.REFUSED}'
        ELSE '{Outcome.FAILED}' END
    WHEN ? THEN '{Outcome.CUT}'
    WHEN ? THEN '{Outcome.FAILED}'
    WHEN ? THEN '{Outcome.LEFT}'
    ELSE '{Outcome.ANSWERED}' END""",
    [
        _IS_SIDE_CALL,
        HAS_REFUSAL,
        holds("notes", '"cut":"'),
        _REPORTS_AN_ERROR,
        holds("notes", '"client_left":true'),
    ],
)
