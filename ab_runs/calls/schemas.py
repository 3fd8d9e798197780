"""Build JSON schemas for answers, for servers that can hold a small model to one."""

from ...integrity.jsontext.values import Json


def record(**properties: Json) -> Json:
    """A model writes the properties in the order given here."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def text(longest: int) -> Json:
    return {"type": "string", "maxLength": longest}


def choice(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


def finding(**more: Json) -> Json:
    return record(
        quote={"type": "string"}, line={"type": "integer"}, file=text(200), claim=text(120), **more
    )
