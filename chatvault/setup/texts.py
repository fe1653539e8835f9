"""What the editors of JSON and TOML share."""

import re
from typing import Any, Protocol

Path = tuple[str | int, ...]


class Syntax(Protocol):
    """The module `jsonc` or `toml`. Each function raises `ValueError` with a cause for people."""

    def parse(self, text: str) -> Any: ...
    def put(self, text: str, path: Path, value: object) -> str: ...
    def delete(self, text: str, path: Path) -> str: ...
    def is_bare(self, text: str, path: Path) -> bool: ...


def newline_of(text: str) -> str:
    first = re.search(r"\r\n?|\n", text)
    return first[0] if first else "\n"


def object_at(settings: Any, *keys: str) -> dict[str, Any] | None:
    """None if it is missing. Raises `ValueError` if something else stands in its place."""
    for depth in range(len(keys) + 1):
        if not isinstance(settings, dict):
            raise ValueError(f"expected an object at {'.'.join(keys[:depth]) or 'the top'}")
        if depth < len(keys):
            if keys[depth] not in settings:
                return None
            settings = settings[keys[depth]]
    found: dict[str, Any] = settings
    return found
