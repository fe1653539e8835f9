"""Reads the role or the type of a record, so that one that is not known is never misread without a word."""

from collections.abc import Container

from chatvault.sources.fields import Fields, name_of, text_of
from chatvault.sources.transcripts import Transcript

ROLES = ("user", "assistant", "system", "tool")


def label_of(transcript: Transcript, what: str, written: object, known: Container[str]) -> str:
    """Empty if there is none. The caller keeps the text of an unknown one as context."""
    label = name_of(written).strip().lower()
    if label and label not in known:
        transcript.report(f"text with an unknown {what} was kept as context")
    return label


def keep_unknown(transcript: Transcript, record: Fields) -> None:
    """For a format with many kinds of bookkeeping: an unknown record matters only if it looks like a message."""
    if text := text_of([record.get(key) for key in ("text", "content", "message")]):
        transcript.report("text with an unknown type was kept as context")
        transcript.context(text)
