"""Turns chosen passages into snippets: reads them, finds their hits, and leaves out what was shown already."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np
from msgspec import Struct

from chatvault.index.arrays import offsets, ranges
from chatvault.index.postings import PASSAGE_WORDS, POSITION_BITS
from chatvault.index.segment import OPENS_COMMAND
from chatvault.index.tokenizer import find_words
from chatvault.model import Kind
from chatvault.search.hits import Occurrences
from chatvault.search.ranking import Ranking
from chatvault.search.snippet_text import (
    SHORT_BYTES,
    WHOLE_BYTES,
    Mark,
    Snippet,
    Stretch,
    cut_snippet,
    is_copy,
    read_passage,
    shingles,
)

_SNIPPET_OVERHEAD, _HEADING_BYTES, _BYTES_PER_WORD = 80, 350, 7  # about
_WHOLE = 3  # snippets. The later ones are short
_REPEAT_BYTES = 150
_FEWEST_REPEATED = 10  # words. A shorter text may just as well have been written twice
_BESIDE = PASSAGE_WORDS // 2  # words before and after a passage that a snippet may reach
_MAX_STARTS = 8  # places in one passage at which a snippet might begin
_START_WORTH = 1.5


class Choice(Struct, gc=False):
    value: float
    row: int
    passage: int
    has_hit: bool = True
    prompt: int | None = None  # a passage of the prompt that this one answers
    span: tuple[int, int] | None = None  # the bytes of its message that are near the query in meaning


class Cutter:
    """Reads passages, and adds what has not been shown yet to `snippets`."""

    def __init__(self, ranking: Ranking, found: Occurrences, snippets: dict[int, list[Snippet]]) -> None:
        self._hits, self._found, self._snippets = ranking.hits, found, snippets
        self._weights: list[float] = ranking.rarity.weights.tolist()
        self._shown: set[tuple[bytes, ...]] = set()
        self._count = 0

    def enough_of(self, choices: Iterator[Choice], room: int) -> list[Choice]:
        """As many as are likely to fill the room."""
        lengths, taken = self._hits.snapshot.passage_lengths, list[Choice]()
        for choice in choices:
            is_new = not self._snippets[choice.row] and all(other.row != choice.row for other in taken)
            taken.append(choice)
            size = min(self._size(choice, self._count + len(taken) - 1), lengths.item(choice.passage) * _BYTES_PER_WORD)
            if (room := room - size - _SNIPPET_OVERHEAD - _HEADING_BYTES * is_new) <= 0:
                break
        return taken

    def _size(self, choice: Choice, rank: int) -> int:
        """What was said is shown whole, and of output and edits only the lines around the hits."""
        snapshot = self._hits.snapshot
        is_command = snapshot.passage_openings.item(choice.passage) == OPENS_COMMAND
        is_said = snapshot.passage_kinds.item(choice.passage) not in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
        return WHOLE_BYTES if (is_said or is_command) and rank < _WHOLE else SHORT_BYTES

    def add(self, choices: list[Choice], repeats: bool) -> int:
        """Returns the room that they take. With `repeats`, a conversation's first may repeat a little."""
        snapshot, used = self._hits.snapshot, 0
        stretches = [read_passage(*snapshot.locate(choice.passage)) for choice in choices]
        for choice, stretch, marks in zip(choices, stretches, self._marks(choices, stretches), strict=True):
            own = self._snippets[choice.row]
            if (snippet := self._cut(choice, stretch, marks, self._size(choice, self._count), own)) is None:
                continue
            text = shingles(snippet.data)
            is_repeat = is_copy(text, self._shown)
            if not is_repeat or (not own and (repeats or len(text) < _FEWEST_REPEATED)):
                snippet = snippet.shortened(_REPEAT_BYTES) if is_repeat else snippet
                self._shown |= text
                snippet.rank = self._count
                snippet.answers = None if choice.prompt is None else snapshot.locate(choice.prompt)[0].position
                own.append(snippet)
                self._count += 1
                used += len(snippet.data) + _SNIPPET_OVERHEAD + _HEADING_BYTES * (len(own) == 1)
        return used

    def _cut(
        self, choice: Choice, stretch: Stretch, marks: list[Mark], size: int, shown: list[Snippet]
    ) -> Snippet | None:
        start, end, free = stretch.passage_start, stretch.passage_end, range(stretch.size + 1)
        for other in shown:
            if other.message_index == stretch.place.position:
                other_end = other.text_offset + len(other.data)
                if other.text_offset <= start:
                    free = range(max(free.start, other_end), free.stop)
                else:
                    free = range(free.start, min(free.stop, other.text_offset))
        start, end = max(start, free.start), min(end, free.stop)
        if choice.span and not choice.has_hit:
            lead = Mark(max(start, choice.span[0]), choice.span[1], 0)
        elif choice.prompt is not None:
            lead = Mark(start, start, 0)
        elif inside := [mark for mark in marks if start <= mark.start < end]:
            lead = _lead(inside, self._weights, start, size)
        else:
            return None
        if lead.start >= end:
            return None
        snippet = cut_snippet(stretch, marks, lead, size, free)
        last = snippet.text_offset + len(snippet.data)
        snippet.marks = [mark for mark in marks if mark.end > snippet.text_offset and mark.start < last]
        snippet.by_meaning = not choice.has_hit and choice.prompt is None
        return snippet

    def _marks(self, choices: list[Choice], stretches: list[Stretch]) -> Iterator[list[Mark]]:
        """The index knows a hit by its word number. Finding the words again, in all texts at once, gives its bytes."""
        hits, found = self._hits, self._found
        bounds = offsets(np.array([len(stretch.data) + 1 for stretch in stretches], np.int64))
        starts, ends = find_words(b"\n".join([stretch.data for stretch in stretches]))
        ends[:-1] = np.minimum(ends[:-1], starts[1:])  # a pair of characters stands for its first
        shifts = np.array([stretch.start for stretch in stretches], np.int64) - bounds[:-1]
        openers = starts.searchsorted(np.array([stretch.passage_start for stretch in stretches], np.int64) - shifts)
        edges = starts.searchsorted(bounds)
        # A word's address is its number here plus this.
        bases = (np.array([choice.passage for choice in choices], np.int64) << POSITION_BITS) - openers
        lows = found.addresses.searchsorted(bases + np.maximum(edges[:-1], openers - _BESIDE))
        counts = found.addresses.searchsorted(bases + edges[1:]) - lows
        places = ranges(lows, counts)
        words, probes, shifts = (
            found.addresses.take(places) - bases.repeat(counts),
            found.probes.take(places),
            shifts.repeat(counts),
        )
        lasts = np.minimum(words + hits.probe_widths.take(probes), edges[1:].repeat(counts)) - 1
        columns = starts.take(words) + shifts, ends.take(lasts) + shifts, hits.probe_terms.take(probes)
        marks = map(Mark, *(column.tolist() for column in columns))
        return (list(islice(marks, count)) for count in counts.tolist())


def _lead(marks: list[Mark], weights: list[float], start: int, size: int) -> Mark:
    """The most telling stretch of hits that fits into `size`. One that keeps the passage's start is preferred."""
    if marks[-1].end - start <= size:
        return Mark(marks[0].start, marks[-1].end, 0)
    best, most = marks[0], -1.0
    terms, ends = [mark.term for mark in marks], list(accumulate([mark.end for mark in marks], max))
    rarity = list(map(weights.__getitem__, terms))
    for first in sorted({0, *sorted(range(len(marks)), key=rarity.__getitem__, reverse=True)[:_MAX_STARTS]}):
        keeps_start = first == 0 and marks[0].end - start <= size
        end = bisect_right(ends, start + size if keeps_start else marks[first].start + size * 2 // 3, first + 1)
        worth = sum(map(weights.__getitem__, set(terms[first:end]))) * (_START_WORTH if keeps_start else 1)
        if worth > most:
            best, most = Mark(marks[first].start, marks[end - 1].end, 0), worth
    return best
