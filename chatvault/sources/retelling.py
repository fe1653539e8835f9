"""Tells what a second account of a conversation adds to the first, so that nothing is doubled and nothing lost."""

from chatvault.sources.text import values_in


class Told:
    """Goes by lines, since two accounts cut the same text into messages differently."""

    def __init__(self) -> None:
        self._lines: set[str] = set()

    def add(self, value: object) -> None:
        self._lines |= _lines_in(value)

    def holds(self, value: object) -> bool:
        return bool(self._lines) and _lines_in(value) <= self._lines


def _lines_in(value: object) -> set[str]:
    return {line.strip() for text in values_in(value) for line in text.splitlines()} - {""}
