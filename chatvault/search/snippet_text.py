"""Cuts a snippet out of a stored message, between paragraphs or lines where it can."""

from msgspec import Struct
from msgspec.structs import replace

from chatvault.index.snapshot import Place
from chatvault.model import Message

WHOLE_BYTES = 900  # about a passage
SHORT_BYTES = 450
_REACH = 200  # how far a cut may move to meet the end of a line
_MARGIN = 2 * _REACH
_BREAKS = (b"\n\n", b"\n", b". ", "。".encode(), b" ")  # best first
_LINE_BREAKS = _BREAKS[:2]
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_COPIED_SHARE = 0.85


class Mark(Struct, gc=False):
    """A hit, in bytes of its message."""

    start: int
    end: int
    term: int


class Stretch(Struct, gc=False):
    """A passage with enough text on either side to cut any snippet from."""

    place: Place
    size: int  # of the whole message
    data: bytes
    start: int
    passage_start: int
    passage_end: int


class Snippet(Struct, gc=False):
    message_index: int
    message: Message  # without its text
    data: bytes
    text_offset: int  # where `data` starts in the message
    marks: list[Mark]
    before: str = ""  # stands for the text that was left out
    after: str = ""
    rank: int = 0  # among the snippets of a page; the lowest is the last to be left out
    answers: int | None = None  # the prompt whose turn this reply closed
    by_meaning: bool = False

    @property
    def text(self) -> str:
        return self.before + self.data.decode(errors="ignore") + self.after

    @property
    def highlights(self) -> list[tuple[int, int]]:
        """In characters of `text`."""

        def place(offset: int) -> int:
            return len(self.before) + len(self.data[: max(0, offset - self.text_offset)].decode(errors="ignore"))

        spans: list[tuple[int, int]] = []
        for mark in self.marks:
            if mark.end > self.text_offset and mark.start < self.text_offset + len(self.data):
                start, end = place(mark.start), place(mark.end)
                if spans and start <= spans[-1][1]:
                    start, end = spans[-1][0], max(spans.pop()[1], end)
                spans.append((start, end))
        return spans

    def shortened(self, size: int) -> "Snippet":
        """At most `size` bytes, from a little before the first hit."""
        if len(self.data) <= size:
            return self
        start = max(0, self.marks[0].start - self.text_offset - size // 3) if self.marks else 0
        start = len(self.data) - len(self.data[start:].lstrip(_CONTINUATIONS))
        return replace(
            self,
            data=self.data[start : start + size],
            text_offset=self.text_offset + start,
            before="…" if start else self.before,
            after="…" if start + size < len(self.data) else self.after,
        )


def read_passage(place: Place, passage: int) -> Stretch:
    return read_around(place, *place.segment.passage_span(place.number, passage))


def read_around(place: Place, start: int, end: int) -> Stretch:
    text, first = place.segment.text, max(0, start - _MARGIN)
    data = text.read(place.number, first, end + _MARGIN)
    if not data.isascii():
        first += len(data) - len(data.lstrip(_CONTINUATIONS))
        data = data.decode(errors="ignore").encode()
    return Stretch(place, text.size(place.number), data, first, start, end)


def cut_snippet(stretch: Stretch, marks: list[Mark], lead: Mark, size: int, free: range | None = None) -> Snippet:
    """About `size` bytes that hold `lead`, from the start of the passage if they can, and all within `free`."""
    data, base, place = stretch.data, stretch.start, stretch.place
    message = place.segment.message(place.number, "")
    if stretch.size == len(data) <= size and (free is None or len(free) > stretch.size) and data[:1] not in b"\r\n":
        return Snippet(place.position, message, data.rstrip(), 0, marks)
    floor, ceiling = (max(0, free.start - base), min(len(data), free.stop - base)) if free else (0, len(data))
    first = lead.start - base
    last = min(lead.end - base, first + size, ceiling)
    start = stretch.passage_start - base
    start = max(floor, start if last - start <= size else first - max(0, size - (last - first)) // 2)
    if start > floor:
        start = _break_near(data, start, max(floor, start - _REACH, last - size), min(first, start + _REACH))
    end = min(max(last, min(start + size, stretch.passage_end - base + _REACH)), ceiling)
    if ceiling - end <= _REACH // 2 and (ceiling < len(data) or base + ceiling == stretch.size):
        end = ceiling
    else:
        end = _break_near(data, end, max(last, end - _REACH), min(ceiling, end + _REACH))

    shown = data[start:end].rstrip()
    start += len(shown) - len(shown := shown.lstrip(b"\r\n"))
    before = "" if base + start == 0 or (not base and data[:start].isspace()) else _ellipsis(data[start - 1 : start])
    after = "" if base + end == stretch.size else _ellipsis(data[start + len(shown) : end + 1])[::-1]
    return Snippet(place.position, message, shown, base + start, marks, before, after)


def _ellipsis(gap: bytes) -> str:
    return "…\n" if b"\n" in gap else "…"


def _break_near(data: bytes, wanted: int, low: int, high: int) -> int:
    """The offset after the best kind of break from `low` to `high`. Only for the end of a line is `wanted` passed."""
    for mark in _BREAKS:
        if (found := data.rfind(mark, low, wanted)) >= 0:
            return found + len(mark)
        if mark in _LINE_BREAKS and (found := data.find(mark, wanted, high)) >= 0:
            return found + len(mark)
    while 0 < wanted < len(data) and data[wanted] in _CONTINUATIONS:
        wanted -= 1
    return wanted


def shingles(data: bytes) -> set[tuple[bytes, ...]]:
    """Each three words in a row, by which a copy is known however it was indented or cut."""
    words = data.split()
    return set(zip(words, words[1:], words[2:], strict=False)) or {tuple(words)}


def is_copy(own: set[tuple[bytes, ...]], others: set[tuple[bytes, ...]]) -> bool:
    return len(own & others) >= _COPIED_SHARE * len(own)
