"""Writes back what `parse_exactly` read, so that numbers and half characters stay as they were."""

import json

from chatvault.sources.loose_json import Number

_encode_scalar = json.JSONEncoder(ensure_ascii=False).encode


def to_json(value: object) -> bytes:
    """Indented, since people edit and diff these files."""
    # A lone surrogate comes out as `\ud83d`, which is its JSON escape too.
    return (_format(value, "\n") + "\n").encode("utf-8", "backslashreplace")


def _format(value: object, margin: str) -> str:
    inner = margin + "  "
    if isinstance(value, Number):
        return value.literal
    if value and isinstance(value, dict):
        members = [f"{inner}{_encode_scalar(key)}: {_format(member, inner)}" for key, member in value.items()]
        return "{" + ",".join(members) + margin + "}"
    if value and isinstance(value, list):
        return "[" + ",".join([inner + _format(item, inner) for item in value]) + margin + "]"
    return _encode_scalar(value)
