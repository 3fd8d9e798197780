"""Show the body that was stored at one tap, as it is spelled."""

from collections.abc import Mapping, Sequence

from ....integrity.dialects.dialect import Direction
from ....integrity.rules.rule import Rule
from ....proxy.ledger.reader import Reader


def values(reader: Reader, query: Mapping[str, str], rules: Sequence[Rule]) -> dict[str, object]:
    record, tap = reader.find(query.get("id", "")), query.get("tap", "client")
    direction: Direction = "response" if query.get("direction") == "response" else "request"
    body = reader.body_at(record, tap, direction).decode(errors="backslashreplace")
    return {"record": record, "tap": tap, "direction": direction, "body": body}
