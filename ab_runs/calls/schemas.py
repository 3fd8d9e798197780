"""Build JSON schemas for answers, for servers that can hold a small model to one."""

from ...integrity.jsontext.values import Json


def record_schema(**properties: Json) -> Json:
    """A model writes the properties in the order given here."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def text_schema(longest: int) -> Json:
    return {"type": "string", "maxLength": longest}


def choice_schema(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


def finding_schema(**more: Json) -> Json:
    return record_schema(
        quote={"type": "string"},
        line={"type": "integer"},
        file=text_schema(200),
        claim=text_schema(120),
        **more,
    )
