"""Messages from all over the configured history, fetched by the source readers without the index."""

import random

from msgspec import Struct

from chatvault.config import load_settings
from chatvault.errors import Unreadable
from chatvault.model import Conversation, Kind, Outcome, ToolCall
from chatvault.sources.chosen import Sources

_SAMPLE_CHARS = 4_000_000
_CHARS_PER_FILE = 40_000
_CHARS_PER_MESSAGE = 8_000
_MOST_FILES = 2000


class Excerpt(Struct, frozen=True):
    conversation: Conversation
    text: str
    is_prose: bool  # a person or a model said it
    is_log: bool  # its file only grows
    call: ToolCall | None = None
    has_failed: bool = False


def draw_sample(rng: random.Random) -> list[Excerpt]:
    files = [(source, path) for source in Sources(load_settings()).present() for path in sorted(source.find().files)]
    excerpts: list[Excerpt] = []
    total = 0
    for source, path in rng.sample(files, min(len(files), _MOST_FILES)):
        try:
            with source.open(path) as file:
                piece = next(source.read(file, path, None))
        except (OSError, Unreadable):
            continue  # `chatvault status` is the place that reports such files
        if piece.conversation is None or piece.conversation.is_document:
            continue
        enough = total + _CHARS_PER_FILE
        for message in rng.sample(piece.messages, len(piece.messages)):
            if message.kind != Kind.ECHO and total < enough:
                text = message.text[:_CHARS_PER_MESSAGE]
                is_prose = message.kind in (Kind.PROMPT, Kind.REPLY)
                failed = bool(message.result and message.result.outcome is Outcome.FAILED)
                excerpts.append(Excerpt(piece.conversation, text, is_prose, source.appends, message.call, failed))
                total += len(text)
        if total >= _SAMPLE_CHARS:
            break
    return excerpts
