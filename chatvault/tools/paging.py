"""Makes one page of a coding-history tool's answers, within `limit` and `max_bytes`."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from chatvault.history.questions import Asking
from chatvault.sources.text import shortened
from chatvault.tools.context import Context
from chatvault.tools.replies import Corpus, Recollection, cut_note, encode, fitted, largest_fitting

T = TypeVar("T", bound=Struct)

_QUOTED_FIELDS = frozenset({"text", "old", "new", "command", "error", "prompt", "example", "title"})
_LEAST_CHARS = 20
_CHARS_PER_ITEM = 25  # a list is cut to one item for this many characters that a text may keep


class Results(Recollection, Generic[T], kw_only=True):
    results: list[T]
    next_offset: int | None = None
    corpus: Corpus
    notes: list[str] = []


def page_of(context: Context, asking: Asking, answers: Iterable[T], limit: int) -> Results[T]:
    max_bytes, offset = context.max_bytes, asking.offset
    taken: list[T] = []
    size, goes_on = 0, False
    for answer in answers:
        if goes_on := len(taken) == limit or (max_bytes is not None and size > max_bytes):
            break
        taken.append(answer)
        size += len(encode(answer)) if max_bytes else 0

    def reply(results: list[T], *more_notes: str) -> Results[T]:
        count = len(results)
        has_more = goes_on or count < len(taken)
        notes = [*asking.notes, *context.notes, *more_notes]
        if has_more and count < limit:
            notes.append(cut_note(count, "results", offset + count))
        if offset and not count:
            notes.append(f"offset={offset} is past the end.")
        return Results(
            results=results, next_offset=offset + count if has_more else None, corpus=context.corpus, notes=notes
        )

    whole = largest_fitting(lambda count: reply(taken[:count]), min(1, len(taken)), len(taken), max_bytes)
    if whole is not None:
        return whole
    note = f"Texts and lists were cut to fit. max_bytes={len(encode(reply(taken[:1]))) + 50} shows this result whole."
    return fitted(
        lambda chars: reply([_cut(first, chars) for first in taken[:1]], note), _LEAST_CHARS, max_bytes or 0, max_bytes
    )


def _cut(value: Any, chars: int, name: str = "") -> Any:
    if isinstance(value, Struct):
        return type(value)(**{field: _cut(inner, chars, field) for field, inner in structs.asdict(value).items()})
    if isinstance(value, list):
        return [_cut(item, chars) for item in value[: chars // _CHARS_PER_ITEM]]
    return shortened(value, chars) if isinstance(value, str) and name in _QUOTED_FIELDS else value
