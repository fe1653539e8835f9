"""Numbers the words of a segment as it is built, and writes its two dictionaries.

Words are numbered as spelt, batch by batch; folding and splitting then happen once for each distinct spelling.
The `words` dictionary gives each folded word its row, which is also the number of its postings. The `parts`
dictionary leads from a part to the rows of the identifiers that hold it, so parts need no postings of their own.
"""

import numpy as np

from chatvault.index.arrays import Array, distinct, join, offsets
from chatvault.index.keys import MAX_KEY, PADDING, group_rows, load_rows, row_strings, shortened, write_keys
from chatvault.index.postings import Parts
from chatvault.index.sections import SectionWriter
from chatvault.index.tokenizer import find_parts, find_words, fold, unfolded_characters

_WIDTHS = (8, 16, 32, MAX_KEY)  # fewer than are stored, since each costs calls in every batch
LONGEST_IDENTIFIER = 200


def key_of(word: str) -> bytes:
    # A lone accent folds to nothing, and an empty key would be no row at all.
    return shortened(fold(word).encode() or b"\xcc\x81")


class Words:
    """The words of a text that ends in `PADDING`, numbered by spelling."""

    def __init__(self, padded: bytes) -> None:
        self.padded = padded
        self.starts, self.ends = starts, ends = find_words(padded)
        lengths, count = ends - starts, 0
        self.numbers = np.empty(len(starts), np.int32)
        self.tables: list[Array] = []  # for each width, the distinct rows
        for chosen, rows in load_rows(padded, starts, lengths, _WIDTHS):
            spellings, numbers = group_rows(rows)
            self.numbers[chosen] = numbers + count
            self.tables.append(spellings)
            count += len(spellings)
        self.long_places = (lengths > MAX_KEY).nonzero()[0]
        self.numbers[self.long_places] = np.arange(count, count + len(self.long_places))
        self.long = [padded[starts[place] : ends[place]] for place in self.long_places.tolist()]

    def spellings(self) -> tuple[bytes, Array]:
        """In one text, with zeros between them; and where each starts."""
        return _laid_out(self.tables, self.long)


class VocabularyWriter:
    def __init__(self) -> None:
        self._count = 0
        # For each width, the distinct rows of each batch with the first of their numbers.
        self._batches: list[list[tuple[int, Array]]] = [[] for _ in _WIDTHS]
        self._long_words: dict[bytes, int] = {}
        self._ready_keys: dict[bytes, int] = {}

    def __len__(self) -> int:
        """The number of spellings, each counted once for every batch that has it."""
        return self._count

    def number_words(self, words: Words) -> Array:
        """A provisional number for each word, which `write` maps to a row."""
        numbers = words.numbers + self._count
        for batches, spellings in zip(self._batches, words.tables, strict=True):
            if len(spellings):
                batches.append((self._count, spellings))
                self._count += len(spellings)
        for place, spelling in zip(words.long_places.tolist(), words.long, strict=True):
            if len(spelling) > LONGEST_IDENTIFIER:
                numbers[place] = self.number_key(key_of(spelling.decode()))
            else:
                numbers[place] = self._number(self._long_words, spelling)
        return numbers

    def number_key(self, key: bytes) -> int:
        """A provisional number for a key that is stored as it is."""
        return self._number(self._ready_keys, key)

    def _number(self, known: dict[bytes, int], key: bytes) -> int:
        number = known.setdefault(key, self._count)
        self._count += number == self._count
        return number

    def write(self, sections: SectionWriter) -> tuple[Array, Parts]:
        """Write the keys of both dictionaries. Returns the row of each provisional number, and the parts' holders."""
        spelling_of_number = np.empty(self._count, np.int32)
        text, starts, lengths = self._spellings(spelling_of_number)
        part_starts, part_ends, humps = find_parts(text)
        # `userName` has parts and `username` has none, so they get a row each, under one key.
        apart = np.zeros(len(starts) + len(self._ready_keys), bool)
        apart[starts.searchsorted(humps, "right") - 1] = True

        ready = list(self._ready_keys)
        spelling_of_number[list(self._ready_keys.values())] = np.arange(len(starts), len(apart))
        row_of_spelling = write_keys(sections, "words", *_folded(text, starts, lengths, ready), apart)

        part_rows = write_keys(sections, "parts", *_folded(text, part_starts, part_ends - part_starts, []))
        holders = row_of_spelling.take(starts.searchsorted(part_starts, "right") - 1)
        links = distinct(part_rows << 32 | holders)
        parts = Parts(offsets(np.bincount(links >> 32)), links & 0xFFFFFFFF)
        return row_of_spelling.astype(np.uint32).take(spelling_of_number), parts

    def _spellings(self, spelling_of_number: Array) -> tuple[bytes, Array, Array]:
        """The distinct spellings in one text, with zeros between them. Fills `spelling_of_number`."""
        tables, count = [], 0
        for batches in filter(None, self._batches):
            spellings, local = group_rows(np.concatenate([rows for _, rows in batches]))
            numbers = np.concatenate([np.arange(first, first + len(rows)) for first, rows in batches])
            spelling_of_number[numbers] = local + count
            batches.clear()
            tables.append(spellings)
            count += len(spellings)
        spelling_of_number[list(self._long_words.values())] = np.arange(count, count + len(self._long_words))
        lengths = [np.strings.str_len(row_strings(rows)) for rows in tables]
        lengths.append(np.array([len(word) for word in self._long_words], np.int64))
        return *_laid_out(tables, list(self._long_words)), join(lengths, np.int64)


def _laid_out(tables: list[Array], long_words: list[bytes]) -> tuple[bytes, Array]:
    strings = [own.astype(f"S{own.itemsize + 1}") for own in map(row_strings, tables)]
    sizes = [np.full(len(own), own.itemsize) for own in strings]
    sizes.append(np.array([len(word) + 1 for word in long_words], np.int64))
    text = b"".join([*(own.tobytes() for own in strings), *(word + b"\0" for word in long_words)])
    return text, offsets(np.concatenate(sizes))[:-1]


def _folded(text: bytes, starts: Array, lengths: Array, ready: list[bytes]) -> tuple[bytes, Array, Array]:
    """The keys of these spans and then the `ready` keys, as spans of a new, padded text."""
    unfolded = unfolded_characters(text)
    holders = starts.searchsorted(unfolded, "right") - 1
    is_awkward = np.append(lengths > MAX_KEY, False)
    is_awkward[holders[unfolded < np.append(starts + lengths, 0)[holders]]] = True
    awkward = is_awkward.nonzero()[0]
    spans = zip(starts[awkward].tolist(), (starts + lengths)[awkward].tolist(), strict=True)
    # One call folds them all; it is the per-word calls that would be slow.
    folded = fold(b"\n".join([text[start:end] for start, end in spans]).decode()).encode().split(b"\n")
    keys = [key if 0 < len(key) <= MAX_KEY else key_of(key.decode()) for key in folded[: len(awkward)]] + ready
    key_lengths = np.array([len(key) for key in keys], np.int64)
    places = np.concatenate((awkward, np.arange(len(starts), len(starts) + len(ready))))
    starts, lengths = (np.concatenate((column, np.zeros(len(ready), np.int64))) for column in (starts, lengths))
    starts[places], lengths[places] = offsets(key_lengths)[:-1] + len(text), key_lengths
    return b"".join([text.lower(), *keys, PADDING]), starts, lengths
