"""The formats that can be read, and where each one lives."""

import os
from collections.abc import Callable

from chatvault.config import Settings
from chatvault.errors import VaultError
from chatvault.sources.base import Source
from chatvault.sources.claude_code import ClaudeCodeSource
from chatvault.sources.corpus import CorpusSource


def _folder(variable: str, default: str) -> Callable[[Settings], str]:
    return lambda _: os.path.abspath(os.path.expanduser(os.environ.get(variable) or default))


_FORMATS: tuple[tuple[type[Source], Callable[[Settings], str]], ...] = (
    (CorpusSource, lambda settings: settings.corpus_dir),
    (ClaudeCodeSource, _folder("CLAUDE_CONFIG_DIR", "~/.claude")),
)

SOURCE_TYPES: dict[str, type[Source]] = {source.name: source for source, _ in _FORMATS}


def open_sources(settings: Settings) -> list[Source]:
    """The corpus, then each source that the settings choose."""
    chosen = SOURCE_TYPES.keys() if settings.sources is None else {CorpusSource.name, *settings.sources}
    if unknown := sorted(chosen - SOURCE_TYPES.keys()):
        raise VaultError(
            f"sources: unknown source {unknown[0]!r}. Expected auto, none, or some of: {', '.join(SOURCE_TYPES)}"
        )
    return [source(root(settings)) for source, root in _FORMATS if source.name in chosen]
