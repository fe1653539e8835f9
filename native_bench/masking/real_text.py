"""Text that nobody wrote for this benchmark."""

import json
from collections.abc import Iterator
from pathlib import Path

from chatvault.errors import VaultError
from chatvault.masking import find_secrets


def transcripts(samples: Path) -> list[bytes]:
    """For each JSON, JSON Lines or Markdown file, its strings as masking meets them: decoded, a line apart."""
    if not samples.is_dir():
        raise VaultError(f"There are no sample transcripts at {samples}. Name their folder with --samples.")
    paths = sorted(path for path in samples.rglob("*") if path.suffix in (".json", ".jsonl", ".md") and path.is_file())
    return [_decoded(path).encode("utf-8", "replace") for path in paths]


def code(folder: Path) -> list[bytes]:
    paths = sorted(folder.rglob("*.py"))
    return [path.read_bytes() for path in paths if "site-packages" not in path.relative_to(folder).parts]


def masked_places(texts: list[bytes]) -> list[tuple[bytes, bytes]]:
    """What comes before each masked value, and the value."""
    return [(text[max(start - 40, 0) : start], text[start:end]) for text in texts for start, end in find_secrets(text)]


def _decoded(path: Path) -> str:
    text = path.read_text(encoding="utf-8", errors="replace")
    strings: list[str] = []
    for document in text.split("\n") if path.suffix == ".jsonl" else [text]:
        try:
            strings += _strings(json.loads(document))
        except ValueError:
            strings.append(document)
    return "\n".join(strings)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
