"""Turns messages into one immutable segment.

A *run* is a stretch of consecutive messages of one conversation, or its titles. Masked messages have runs of their
own, so that `index.revealed` can swap them.
"""

from array import array
from collections import defaultdict
from itertools import chain, groupby, islice
from typing import NamedTuple

import msgspec
import numpy as np

from chatvault.fingerprints import text_digest
from chatvault.index.arrays import Array, join, narrowed, offsets
from chatvault.index.blocks import BlockWriter
from chatvault.index.entries import Entry, write_entries
from chatvault.index.keys import PADDING
from chatvault.index.labels import labels_of
from chatvault.index.postings import PASSAGE_WORDS, POSITION_BITS, write_postings
from chatvault.index.sections import SectionWriter
from chatvault.index.segment import OPENS_COMMAND, OPENS_MESSAGE, TITLE_INDEX
from chatvault.index.tokenizer import find_signs, next_safe_cut
from chatvault.index.vocabulary import VocabularyWriter, Words
from chatvault.index.weights import KIND_WEIGHTS
from chatvault.masking.conversations import MaskedMessage, masked_messages, values_masked
from chatvault.masking.sieve import Spellings
from chatvault.model import Kind, Message

# Every occurrence in a segment as one 64-bit integer, word above address, so that one sort gives all postings.

_FIRST_CAPACITY = 1 << 14
_GROWTH = 20  # memory that is never touched costs nothing, and few steps mean little copying
_SLICE = 1 << 16


class Pairs:
    """They take most of a worker's memory, so all is done in place."""

    def __init__(self) -> None:
        self._halves: Array = np.empty((_FIRST_CAPACITY, 2), "<u4")
        self._count = 0

    def add(self, numbers: Array | int, addresses: Array) -> None:
        start, self._count = self._count, self._count + len(addresses)
        if self._count > len(self._halves):
            full = len(self._halves)
            larger = np.empty((max(self._count, min(full * _GROWTH, full + (1 << 23))), 2), "<u4")
            larger[:start], self._halves = self._halves[:start], larger
        self._halves[start : self._count, 0], self._halves[start : self._count, 1] = addresses, numbers

    def sorted(self, rows: Array) -> tuple[Array, Array]:
        """Turn provisional word numbers into `rows`. Returns all addresses, by row, and how many each row has."""
        halves, self._halves = self._halves[: self._count], np.empty((0, 2))
        for start in range(0, len(halves), _SLICE):
            numbers = halves[start : start + _SLICE, 1]
            numbers[:] = rows.take(numbers)
        packed = halves.view("<u8").ravel()
        packed.sort()
        row_count = int(rows.max()) + 1 if len(rows) else 0
        bounds = packed.searchsorted(np.arange(row_count + 1, dtype=np.uint64) << np.uint64(32))
        return np.ascontiguousarray(halves[:, 0]), np.diff(bounds)


# Large enough to hide the cost of calling numpy, small enough for its arrays to stay in the processor's cache.
BATCH_BYTES = 1 << 19
# Together these bound a worker's memory.
MAX_WORDS = 5_500_000
MAX_TEXT_BYTES = 64 << 20
MAX_PASSAGES = 400_000
MAX_SPELLINGS = 1_600_000


class _Waiting(NamedTuple):
    owner: int
    first_index: int
    messages: list[Message]
    texts: list[bytes]
    entry: Entry | None  # set if the messages are as written


class SegmentBuilder:
    def __init__(self, is_kept: bool = True, held_bytes: int = 0) -> None:
        """Given `held_bytes`, that much text fills the segment, and only `finish` compresses it."""
        self.entries: list[Entry] = []
        self._vocabulary = VocabularyWriter()
        self._text = BlockWriter(block_size=4096, is_kept=is_kept, waits=bool(held_bytes))
        self._most_text = held_bytes or MAX_TEXT_BYTES
        self._details = BlockWriter(block_size=2048, is_kept=is_kept)
        self._written = BlockWriter(block_size=1 << 16, is_kept=is_kept)
        self._masked = array("I")  # the messages that have a record in `_written`
        self._is_run_masked = False
        self._encode = msgspec.msgpack.Encoder().encode
        self._runs: list[tuple[int, int, int]] = []  # owner, index of the first message, its number in this segment
        self._kinds = bytearray()
        self._origins = array("Q")
        self._commands: list[int] = []  # the messages that run one
        self._labelled: defaultdict[bytes, list[int]] = defaultdict(list)
        self._waiting: list[_Waiting] = []
        self._waiting_bytes = 0
        self._word_counts: list[Array] = []
        self._pairs = Pairs()
        self._passage_starts: list[tuple[Array, Array]] = []  # passages that begin inside a message, and where
        self._words = self._passages = self._text_bytes = 0

    @property
    def is_full(self) -> bool:
        return (
            self._words >= MAX_WORDS
            or self._text_bytes >= self._most_text
            or self._passages >= MAX_PASSAGES
            or len(self._vocabulary) >= MAX_SPELLINGS
        )

    @property
    def is_worth_flushing(self) -> bool:
        return self._waiting_bytes >= BATCH_BYTES // 2

    def add_messages(self, owner: int, first_index: int, messages: list[Message], entry: Entry | None = None) -> None:
        """With `entry` they are as written. They are then masked here, and counted in the entry by the next `flush`."""
        texts, start = [message.text.encode() for message in messages], 0

        def queue(end: int) -> None:
            nonlocal start
            if start < end:
                index = first_index + start * (first_index != TITLE_INDEX)
                self._waiting.append(_Waiting(owner, index, messages[start:end], texts[start:end], entry))
            start = end

        for place, text in enumerate(texts):
            if len(text) > BATCH_BYTES:
                queue(place)
                self.flush()
            self._waiting_bytes += len(text) + 1
            if self._waiting_bytes >= BATCH_BYTES:
                queue(place + 1)
                self.flush()
        queue(len(texts))

    def add_titles(self, owner: int, titles: list[str]) -> None:
        self.add_messages(owner, TITLE_INDEX, [Message("title", title, Kind.TITLE) for title in titles])

    def flush(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not (texts := [text for own in waiting for text in own.texts]):
            return
        words = None if len(texts[0]) > BATCH_BYTES else Words(b"\n".join([*texts, PADDING]))
        if any(own.entry for own in waiting) and _mask(waiting, texts, words):
            texts = [text for own in waiting for text in own.texts]
            words = words and Words(b"\n".join([*texts, PADDING]))
        for owner, first_index, messages, _, _ in waiting:
            for kind, alike in groupby(messages, type):
                self._add_run(owner, first_index, run := list(alike), kind is MaskedMessage)
                first_index += len(run) * (first_index != TITLE_INDEX)
        if words:
            self._add_texts(texts, words)
        else:
            self._add_long_text(texts[0])

    def _add_run(self, owner: int, first_index: int, messages: list[Message], is_masked: bool) -> None:
        for number, message in enumerate(messages if is_masked else (), len(self._kinds)):
            assert type(message) is MaskedMessage
            self._masked.append(number)
            self._written.extend([self._encode((message.written, message.values))])
        if not self._continues_last_run(owner, first_index) or is_masked != self._is_run_masked:
            self._is_run_masked = is_masked
            self._runs.append((owner, first_index, len(self._kinds)))
        self._kinds.extend([message.kind for message in messages])
        self._origins.extend([message.origin for message in messages])
        self._details.extend(
            [self._encode((m.role, m.time, m.call, m.result, m.images, m.formatted_text)) for m in messages]
        )
        for number, message in enumerate(messages, len(self._kinds) - len(messages)):
            if message.call or message.result:
                for key in labels_of(message):
                    self._labelled[key].append(number)
                if message.call and message.call.command:
                    self._commands.append(number)

    def finish(self) -> bytes:
        self.flush()
        sections = SectionWriter()
        write_entries(sections, self.entries)
        self._text.write(sections, "text")
        self._details.write(sections, "details")
        self._written.write(sections, "written")
        sections.add("message.masked", np.array(self._masked, np.uint32))
        message_passages = offsets(join(self._word_counts, np.int64) // PASSAGE_WORDS + 1)
        passage_runs, passage_weights = self._write_columns(sections, message_passages)
        self._add_labels(message_passages)
        rows, parts = self._vocabulary.write(sections)
        write_postings(sections, *self._pairs.sorted(rows), parts, passage_runs, passage_weights)
        return sections.finish()

    def _continues_last_run(self, owner: int, first_index: int) -> bool:
        if not self._runs:
            return False
        last_owner, last_index, last_number = self._runs[-1]
        return (last_owner, last_index + len(self._kinds) - last_number) == (owner, first_index) and last_index >= 0

    def _add_texts(self, texts: list[bytes], words: Words) -> None:
        bounds = offsets(np.array([len(text) + 1 for text in texts]))
        first_words = words.starts.searchsorted(bounds)
        counts = np.diff(first_words)
        first_passages = offsets(counts // PASSAGE_WORDS + 1)[:-1] + self._passages
        addresses = ((first_passages << POSITION_BITS) - first_words[:-1]).astype(np.uint32).repeat(counts)
        addresses += np.arange(len(addresses), dtype=np.uint32)
        self._add_words(words, addresses, bounds)
        self._store(texts, counts)

    def _add_long_text(self, text: bytes) -> None:
        count = start = 0
        while start < len(text):
            end = next_safe_cut(text, start + BATCH_BYTES)
            words, first = Words(text[start:end] + PADDING), (self._passages << POSITION_BITS) + count
            self._add_words(words, np.arange(first, first + len(words.starts), dtype=np.uint32), np.array([-start]))
            count, start = count + len(words.starts), end
        self._store([text], np.array([count]))

    def _add_words(self, words: Words, addresses: Array, bounds: Array) -> None:
        """`bounds` are the offsets in the words' text at which messages begin."""
        starts = words.starts
        self._pairs.add(self._vocabulary.number_words(words), addresses)
        for key, places in find_signs(words.padded, starts, words.ends):
            self._pairs.add(self._vocabulary.number_key(key), addresses[places])
        opening = (addresses & PASSAGE_WORDS - 1 == 0).nonzero()[0]
        within = starts[opening] - bounds[bounds.searchsorted(starts[opening], "right") - 1]
        self._passage_starts.append((addresses[opening] >> POSITION_BITS, within))

    def _store(self, texts: list[bytes], word_counts: Array) -> None:
        self._text.extend(texts)
        self._word_counts.append(word_counts)
        self._text_bytes += sum(map(len, texts))
        self._words += int(word_counts.sum())
        self._passages += int((word_counts // PASSAGE_WORDS + 1).sum())

    def _add_labels(self, message_passages: Array) -> None:
        numbers = np.array([self._vocabulary.number_key(key) for key in self._labelled], np.int32)
        messages = np.fromiter(chain.from_iterable(self._labelled.values()), np.int64)
        sizes = np.array([len(own) for own in self._labelled.values()], np.int64)
        self._pairs.add(numbers.repeat(sizes), message_passages[messages] << POSITION_BITS)

    def _write_columns(self, sections: SectionWriter, message_passages: Array) -> tuple[Array, Array]:
        """Returns each passage's run and weight."""
        word_counts = join(self._word_counts, np.int64)
        kinds = np.frombuffer(self._kinds, np.uint8).repeat(np.diff(message_passages))
        lengths = np.full(self._passages, PASSAGE_WORDS - 1, np.uint8)
        lengths[message_passages[1:] - 1] = word_counts % PASSAGE_WORDS
        starts = np.zeros(self._passages, np.int64)
        for passages, within in self._passage_starts:
            starts[passages] = within
        starts = np.delete(starts, message_passages[:-1])  # a message's first passage starts with the message
        openings = np.zeros(self._passages, np.uint8)
        openings[message_passages[:-1]] = OPENS_MESSAGE
        openings[message_passages[self._commands]] = OPENS_COMMAND
        sections.add("passage.openings", openings)
        sections.add("passage.kinds", kinds)
        sections.add("passage.lengths", lengths)
        sections.add("passage.starts", narrowed(starts))
        sections.add("message.passages", message_passages.astype(np.uint32))
        sections.add("message.origins", np.array(self._origins, np.uint64 if any(self._origins) else np.uint8))

        owners, first_indexes, first_messages = np.array(self._runs, np.int64).reshape(-1, 3).T
        run_messages = np.append(first_messages, len(word_counts))
        passage_runs = np.arange(len(owners), dtype=np.int32).repeat(np.diff(message_passages[run_messages]))
        weights = KIND_WEIGHTS[kinds]
        sections.add("run.owners", narrowed(owners))
        sections.add("run.indexes", first_indexes.astype(np.int32))
        sections.add("run.messages", run_messages.astype(np.int32))
        sections.add("run.passages", message_passages[run_messages].astype(np.int32))
        sections.add("run.words", np.diff(offsets(word_counts)[run_messages]).astype(np.uint32))
        sections.add("run.weights", np.bincount(passage_runs, weights * lengths, len(owners)).astype(np.float32))
        return passage_runs, weights


def _mask(waiting: list[_Waiting], texts: list[bytes], words: Words | None) -> bool:
    """Mask what is as written, in place. Returns whether anything was hidden, which leaves `words` of no use."""
    spellings = Spellings(texts, words.padded, words.starts, words.numbers, *words.spellings()) if words else None
    shown = iter(masked_messages([message for own in waiting for message in own.messages], spellings))
    has_hidden = False
    for own in waiting:
        messages = list(islice(shown, len(own.messages)))
        if entry := own.entry:
            if MaskedMessage in map(type, messages):
                own.messages[:], own.texts[:] = messages, [message.text.encode() for message in messages]
                entry.masked_values, has_hidden = entry.masked_values + values_masked(messages), True
            entry.text_digest = text_digest(own.texts, own.first_index, entry.text_digest)
    return has_hidden
