"""Chooses the passages that show why a conversation matched, and cuts a few lines out of each."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chatvault.index.arrays import Array, offsets
from chatvault.index.postings import PASSAGE_WORDS, POSITION_BITS
from chatvault.index.snapshot import Place, Snapshot
from chatvault.index.words import find_words
from chatvault.model import Kind, Message
from chatvault.search.forks import Copies
from chatvault.search.hits import Hits, Occurrences
from chatvault.search.passages import PassageScorer

PER_RESULT = 3
SNIPPET_BYTES = 240
_CANDIDATES = 6
_MAX_MARKS = 40  # occurrences in one passage that are weighed against each other
_WHITESPACE = re.compile(r"\s+")
_GAP = re.compile(rb"\s")


class Snippet(NamedTuple):
    message_index: int
    message: Message  # without its text
    text: str
    highlights: list[tuple[int, int]]  # in characters of `text`
    text_offset: int  # in bytes of the message


class Mark(NamedTuple):
    start: int
    end: int
    term: int


class _Choice(NamedTuple):
    row: int
    place: Place
    passage: int  # in its segment
    hits: list[tuple[int, int]]  # position and probe


def find_snippets(hits: Hits, scorer: PassageScorer, copies: Copies, rows: Array) -> dict[int, list[Snippet]]:
    found = copies.removed_from(hits.occurrences(hits.telling_terms, rows))
    unexplained = np.setdiff1d(rows, hits.snapshot.passage_rows.take(found.passages))
    if len(unexplained):
        more = copies.removed_from(hits.occurrences(~hits.telling_terms, unexplained))
        found = Occurrences(*map(np.concatenate, zip(found, more, strict=True)))
    found = found.where(hits.snapshot.passage_kinds.take(found.passages) != Kind.TITLE)
    choices = list(_choose(hits, scorer, found, rows))

    spans = [choice.place.segment.passage_span(choice.place.number, choice.passage) for choice in choices]
    # A phrase may run on into the next passage.
    texts = [
        c.place.segment.text.read(c.place.number, start, end + 64)
        for c, (start, end) in zip(choices, spans, strict=True)
    ]
    texts = [text.decode(errors="ignore").encode() for text in texts]
    bounds = offsets(np.array([len(text) + 1 for text in texts], np.int64))
    starts, ends = find_words(b"\n".join(texts))
    ends[:-1] = np.minimum(ends[:-1], starts[1:])  # a pair of characters stands for its first
    first_words = starts.searchsorted(bounds).tolist()
    weights, probe_terms = scorer.term_weights.tolist(), hits.probe_terms.tolist()

    snippets: dict[int, list[Snippet]] = {row: [] for row in rows.tolist()}
    for number, choice in enumerate(choices):
        first, last = first_words[number], first_words[number + 1] - 1
        shift = spans[number][0] - bounds.item(number)
        marks = [
            Mark(
                starts.item(first + position) + shift,
                ends.item(min(first + position + hits.probe_widths[probe] - 1, last)) + shift,
                probe_terms[probe],
            )
            for position, probe in choice.hits
        ]
        snippets[choice.row].append(cut_snippet(choice.place, _densest(marks, weights)))
    return snippets


def _choose(hits: Hits, scorer: PassageScorer, found: Occurrences, rows: Array) -> Iterator[_Choice]:
    """The best passage of each conversation, then those that add a term, one to a message."""
    best = scorer.score(found).best(_CANDIDATES)
    found = found.where(np.isin(found.passages, best.passages))
    held: dict[int, list[tuple[int, int]]] = {}
    for address, probe in sorted(zip(found.addresses.tolist(), found.probes.tolist(), strict=True)):
        held.setdefault(address >> POSITION_BITS, []).append((address % PASSAGE_WORDS, probe))
    candidates: dict[int, list[tuple[int, float]]] = {}
    for passage, row, score in zip(*(column.tolist() for column in best), strict=True):
        candidates.setdefault(row, []).append((passage, score))
    probe_terms = hits.probe_terms.tolist()
    shown_origins = set()
    for row in rows.tolist():
        own = candidates.get(row, [])
        # Far weaker than the best means injected text or an echo, which would only take up room.
        waiting = [passage for passage, score in own if score >= own[0][1] / 30]
        shown_terms: set[int] = set()
        shown_messages: set[int] = set()
        while waiting and len(shown_messages) < PER_RESULT:
            adding = (p for p in waiting if any(probe_terms[probe] not in shown_terms for _, probe in held[p]))
            waiting.remove(passage := next(adding, waiting[0]))
            place, local = hits.snapshot.locate(passage)
            origin = place.segment.columns["message.origins"].item(place.number)
            if place.position in shown_messages or (origin and shown_messages and origin in shown_origins):
                continue
            shown_origins.add(origin)
            shown_messages.add(place.position)
            shown_terms.update(probe_terms[probe] for _, probe in held[passage])
            yield _Choice(row, place, local, _thinned(held[passage], probe_terms))


def _thinned(hits: list[tuple[int, int]], probe_terms: list[int]) -> list[tuple[int, int]]:
    if len(hits) <= _MAX_MARKS:
        return hits
    seen: Counter[int] = Counter()
    kept = []
    for hit in hits:
        seen[probe_terms[hit[1]]] += 1
        if seen[probe_terms[hit[1]]] <= _MAX_MARKS // 2:
            kept.append(hit)
    return kept


def _densest(marks: list[Mark], weights: list[float]) -> list[Mark]:
    """The marks from the one that begins the most telling stretch."""

    def worth(first: int) -> float:
        limit, terms = marks[first].start + SNIPPET_BYTES * 3 // 4, {marks[first].term}
        for mark in marks[first + 1 :]:
            if mark.end > limit:
                break
            terms.add(mark.term)
        return sum(weights[term] for term in terms)

    if len({mark.term for mark in marks}) == 1:
        return marks
    first = max(range(len(marks)), key=worth)
    return marks[first:] + marks[:first]


def cut_snippet(place: Place, marks: list[Mark]) -> Snippet:
    """The text around the first mark, on one line, with whichever marks fall inside."""
    store, size, lead = place.segment.text, place.segment.text.size(place.number), marks[0]
    start = max(0, min(lead.start - SNIPPET_BYTES // 4, size - SNIPPET_BYTES))
    end = min(size, max(start + SNIPPET_BYTES, min(lead.end, lead.start + 2 * SNIPPET_BYTES)))
    data = store.read(place.number, start, end)
    if start:
        gap = _GAP.search(data, 0, min(20, lead.start - start))
        skipped = gap.end() if gap else next(place for place, byte in enumerate(data) if byte & 0xC0 != 0x80)
        data, start = data[skipped:], start + skipped
    if end < size and (space := data.rfind(b" ", max(len(data) - 20, lead.end - start))) > 0:
        data = data[:space]

    def tidy(piece: bytes) -> str:
        return _WHITESPACE.sub(" ", piece.decode(errors="ignore"))

    text, done = "…" if start else "", 0
    highlights: list[tuple[int, int]] = []
    for mark in sorted(marks):
        first, last = max(mark.start - start, done), min(mark.end - start, len(data))
        if first < last:
            text += tidy(data[done:first]) if text else tidy(data[done:first]).lstrip()
            begin = highlights.pop()[0] if highlights and first == done else len(text)
            text += tidy(data[first:last])
            highlights.append((begin, len(text)))
            done = last
    text += tidy(data[done:]).rstrip() + ("…" if end < size else "")
    return Snippet(place.position, place.segment.message(place.number, ""), text, highlights, start)


def passage_text(snapshot: Snapshot, passage: int, margin: int) -> str:
    place, local = snapshot.locate(passage)
    start, end = place.segment.passage_span(place.number, local)
    return place.segment.text.read(place.number, max(0, start - margin), end + margin).decode(errors="ignore")
