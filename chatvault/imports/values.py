"""Takes values out of an export's JSON, where any field may be absent, null or of another type."""

from typing import Any

from chatvault.sources.text import values_in

Json = dict[str, Any]
_LABELS = ("type", "content_type", "id", "uuid", "tool_use_id", "call_id", "signature", "mime_type", "status")


def at(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: object) -> list[Any]:
    """A lone value counts as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text(*values: object) -> str:
    """All that can be read in these values, a line for each string."""
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return "\n".join(values_in(list(values), _LABELS))


def first(record: object, *keys: str) -> str:
    """The text of the first of these fields that has any."""
    return next(filter(None, (text(at(record, key)) for key in keys)), "")
