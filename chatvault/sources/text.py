"""Turns what a file holds into text that people can read and the index can split."""

import re
from collections.abc import Container, Iterator

TITLE_CHARS = 80
SUMMARY_CHARS = 200

_SURROGATE = re.compile("[\ud800-\udfff]")
_CURSOR_MOVE = re.compile(r"\x1b\[[0-9;]*[A-Hf]")
_ANSI_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>M])")


def encodable(text: str) -> str:
    """Replace lone surrogates, which file names and Python callers can bring, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def strip_ansi(text: str) -> str:
    # A colour may change within a word, but a move of the cursor parts two words.
    return _ANSI_ESCAPE.sub("", _CURSOR_MOVE.sub(" ", text))


def opening(text: str, limit: int) -> str:
    """The start of a text, on one line of at most `limit` characters."""
    text = text.lstrip()
    window = limit * 20
    line = " ".join(text[:window].replace("\0", " ").split())
    if len(line) <= limit and len(text) <= window:
        return line
    # Cutting between words also keeps a secret whole or out, and only a whole one can be recognised and masked.
    space = line.rfind(" ", limit // 4, limit)
    return line[: space if space > 0 else limit - 1] + "…"


def values_in(value: object, skipped_keys: Container[str] = ()) -> list[str]:
    """Every string and number in decoded JSON, in order and at any depth."""
    found: list[str] = []
    # A stack rather than recursion, since a file decides how deep it goes.
    pending: list[Iterator[object]] = [iter((value,))]
    while pending:
        for item in pending[-1]:
            if isinstance(item, str):
                if item:
                    found.append(item)
            elif isinstance(item, dict):
                kept = [item[key] for key in item if key not in skipped_keys] if skipped_keys else item.values()
                pending.append(iter(kept))
                break
            elif isinstance(item, list):
                pending.append(iter(item))
                break
            elif item is not None and not isinstance(item, bool):
                found.append(str(item))
        else:
            pending.pop()
    return found
