"""Changes one place in a JSON text, and leaves the rest exactly as it was typed. The text is known to be valid."""

import json
import re
from typing import Any, NamedTuple

from chatvault.sources.loose_json import parse_exactly_at

_BETWEEN = re.compile(r"[ \t\r\n,:]*")


class Span(NamedTuple):
    value: Any
    start: int
    end: int


def parts_of(container: str) -> list[Span]:
    """An array's items, or an object's keys and values in turn."""
    parts, position = [], len(container) - len(container.lstrip()) + 1
    while container[start := _skip(container, position)] not in "]}":
        value, position = parse_exactly_at(container, start)
        parts.append(Span(value, start, position))
    return parts


def with_item(array: str, item: object) -> str:
    items = array.rstrip().removesuffix("]").rstrip()
    ending = json.dumps([item], ensure_ascii=False, indent=2).removeprefix("[") + "\n"
    if "\r\n" in array:
        ending = ending.replace("\n", "\r\n")
    return items + ("" if items.lstrip() == "[" else ",") + ending


def without_item(array: str, item: Span) -> str:
    following = _skip(array, item.end)
    if array[following] != "]":
        return array[: item.start] + array[following:]
    return array[: item.start].rstrip().removesuffix(",") + array[item.end :]


def with_field(record: str, key: str, value: object) -> str:
    """`record` is an object with at least one field. A key that it has twice gets the value twice."""
    parts, written = parts_of(record), json.dumps(value, ensure_ascii=False)
    places = [place for name, place in zip(parts[::2], parts[1::2], strict=True) if name.value == key]
    if not places:
        indent, end = record[1 : parts[0].start] or " ", parts[-1].end
        return f"{record[:end]},{indent}{json.dumps(key)}: {written}{record[end:]}"
    for place in reversed(places):
        record = record[: place.start] + written + record[place.end :]
    return record


def _skip(text: str, position: int) -> int:
    between = _BETWEEN.match(text, position)
    assert between is not None
    return between.end()
