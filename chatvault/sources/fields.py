"""Takes values out of decoded JSON whose shape no vendor promises. None of these raises on a wrong type."""

import json
from typing import Any

import msgspec

from chatvault.sources.loose_json import DECODE_ERRORS, mend_escapes
from chatvault.sources.text import values_in

Fields = dict[str, Any]
_NOT_FOR_READING = frozenset(
    {"type", "id", "signature", "data", "base64", "mimeType", "media_type", "encrypted_content", "image_url"}
)


def fields_of(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def list_of(value: object) -> list[Any]:
    """A lone value counts as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def name_of(value: object) -> str:
    """An id, a type or a path; empty if there is none."""
    return value if isinstance(value, str) else str(value) if type(value) is int else ""


def text_of(value: object) -> str:
    """A string as it is, and all that can be read in any other value."""
    return value if isinstance(value, str) else "\n".join(values_in(value, _NOT_FOR_READING))


def unpacked(value: object) -> Any:
    """The object or list that a string holds as JSON. Any other value is returned as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except DECODE_ERRORS:
        pass
    try:
        return json.loads(mend_escapes(value), strict=False)
    except (ValueError, RecursionError):
        return value
