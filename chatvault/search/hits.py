"""Every occurrence of a query's terms in the conversations that may be searched."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, from_bitmap, join, offsets, to_bitmap
from chatvault.index.keys import Wanted
from chatvault.index.postings import POSITION_BITS
from chatvault.index.reader import NO_ROWS, Lists, Reader, Rows
from chatvault.index.snapshot import Snapshot
from chatvault.index.weights import KIND_WEIGHTS, WEIGHT_STEP
from chatvault.model import Kind
from chatvault.search.query import Look, Probe, Role, Step, Terms


def find_rows(reader: Reader, probes: Sequence[Probe]) -> tuple[Rows, Rows]:
    """The words and the parts whose every occurrence is a hit, tagged with their probes."""

    def find(dictionary: str, look: Look) -> Rows:
        keys: list[bytes] = []
        numbers: list[int] = []
        for number, probe in enumerate(probes):
            if probe.look is look:
                keys += probe.keys
                numbers += [number] * len(probe.keys)
        return reader.find(dictionary, Wanted(keys)).tagged(np.array(numbers, np.int64)) if keys else NO_ROWS

    words = [find("words", Look.WORD)]
    for number, probe in enumerate(probes):
        if probe.look is Look.PREFIX:
            longer = reader.with_prefix(probe.keys[0]).tagged(np.array([number]))
            # The word itself and its other forms are hits already.
            known = words[0].where(np.array([other.term == probe.term for other in probes]).take(words[0].tags))
            words.append(longer.where(~np.isin(longer.homes << 32 | longer.rows, known.homes << 32 | known.rows)))
        elif probe.look is Look.ALL_PARTS:
            holders = reader.holders(reader.find("parts", Wanted(probe.keys)))
            keys = [(holders.homes << 32 | holders.rows)[holders.tags == place] for place in range(len(probe.keys))]
            shared = reduce(lambda left, right: np.intersect1d(left, right, assume_unique=True), keys)
            # The identifier itself is an exact hit already.
            shared = shared[~np.isin(shared, words[0].homes << 32 | words[0].rows)]
            words.append(Rows(shared >> 32, shared & 0xFFFFFFFF, np.full(len(shared), number)))
    return Rows.joined(words), find("parts", Look.PART)


def find_sequence(reader: Reader, steps: Sequence[Step]) -> Iterator[Array]:
    """The addresses at which these steps begin, segment by segment."""
    keys = list(dict.fromkeys((step.key, step.is_prefix) for step in steps))
    whole = [place for place, (_, is_prefix) in enumerate(keys) if not is_prefix]
    found = [reader.find("words", Wanted([keys[place][0] for place in whole])).tagged(np.array(whole, np.int64))]
    found += [reader.with_prefix(key).tagged(np.array([place])) for place, (key, prefix) in enumerate(keys) if prefix]
    lists = reader.lists(Rows.joined(found))
    homes, tags, numbers = lists.rows.homes, lists.rows.tags, reader.common_numbers("words", lists.rows)
    shape = len(reader.address_bases) - 1, len(keys)
    counts = np.bincount(homes * len(keys) + tags, reader.rough_counts(lists, numbers), shape[0] * shape[1])
    counts = counts.reshape(shape)
    has_all: Array = counts.min(axis=1) > 0

    # The rarest word goes first, and it is the shrinking result that is shifted, never a large bitmap.
    place_of, totals = {key: place for place, key in enumerate(keys)}, counts.sum(axis=0).tolist()
    order = sorted(((place_of[step.key, step.is_prefix], step.offset) for step in steps), key=lambda s: totals[s[0]])
    matches: dict[int, BitMap] = {}
    at = None
    for place, offset in order:
        if not has_all.any():
            return
        chosen = (tags == place) & has_all.take(homes)
        for home, addresses in _bitmaps(reader, lists.where(chosen), numbers.compress(chosen)):
            matches[home] = addresses if at is None else matches[home].shift(offset - at) & addresses
            has_all[home] = bool(matches[home])
        at = offset
    for home in has_all.nonzero()[0].tolist():
        yield np.add(from_bitmap(matches[home]), reader.address_bases[home] - at, dtype=np.int64)


def _bitmaps(reader: Reader, lists: Lists, common_numbers: Array) -> Iterator[tuple[int, BitMap]]:
    """For each segment of these rows, the addresses there of any of them."""
    rare, counts = reader.rare_addresses(lists)
    homes, bounds, numbers = lists.rows.homes.tolist(), offsets(counts).tolist(), common_numbers.tolist()
    for home, group in groupby(range(len(homes)), homes.__getitem__):
        items = list(group)
        bitmaps = [reader.bitmap(numbers[item])[1] for item in items if numbers[item] >= 0]
        if len(bitmaps) < len(items):
            bitmaps.append(to_bitmap(rare[bounds[items[0]] : bounds[items[-1] + 1]] - reader.address_bases[home]))
        yield home, bitmaps[0] if len(bitmaps) == 1 else BitMap.union(*bitmaps)


_DENSE_LIMIT = 400_000

# glibc hands each large array back to the system, to be faulted in again by the next query, until it has seen a
# block of that size freed. This one is never touched.
np.empty(24 << 20, np.uint8)


class Occurrences(NamedTuple):
    addresses: Array
    probes: Array

    @property
    def passages(self) -> Array:
        return self.addresses >> POSITION_BITS

    def where(self, mask: Array) -> "Occurrences":
        places = mask.nonzero()[0]
        return Occurrences(self.addresses.take(places), self.probes.take(places))

    @staticmethod
    def joined(several: Sequence["Occurrences"]) -> "Occurrences":
        return several[0] if len(several) == 1 else Occurrences(*map(np.concatenate, zip(*several, strict=True)))


class Totals(NamedTuple):
    """One item for each term and each conversation that holds it."""

    terms: Array
    rows: Array
    counts: Array
    weights: Array  # the count, weighted by kind of message and by exactness


class Hits:
    """Rare words are loaded at once. What is common is counted by its tally, and loaded only where it is asked for."""

    def __init__(self, snapshot: Snapshot, query: Terms, allowed: Array, kinds: Set[Kind] | None = None) -> None:
        self.snapshot = snapshot
        self.terms = query.terms
        self.roles = np.array([term.role for term in query.terms])
        self.telling_terms = np.array([not term.is_stop_word for term in query.terms])
        self.matching_terms: Array = self.roles != Role.BONUS
        self.boosts = np.array([term.boost for term in query.terms])
        self.probe_terms = np.array([probe.term for probe in query.probes])
        self.probe_strengths = np.array([probe.strength for probe in query.probes], np.float32)
        self.probe_widths = np.array([probe.width for probe in query.probes])
        self._allowed = np.append(allowed, False)
        self._reader = reader = snapshot.reader

        words, parts = find_rows(reader, query.probes)
        self._tallied_words = self._tallied_parts = NO_ROWS
        self._word_numbers = part_numbers = NO_ROWS.rows
        if kinds is None:  # a tally cannot tell kinds of message apart
            self._tallied_parts, part_numbers, parts = reader.by_tally("parts", parts)
        words = Rows.joined([words, reader.holders(parts)])
        if kinds is None:
            self._tallied_words, self._word_numbers, words = reader.by_tally("words", words)
        tallied = [
            self._tallied_parts._replace(rows=part_numbers),
            self._tallied_words._replace(rows=self._word_numbers),
        ]

        found = [of_words := Occurrences.joined(self._load(words, None))]
        for number, probe in enumerate(query.probes):
            if probe.look is Look.SEQUENCE and self._may_occur(probe.steps, query.probes, of_words):
                found += [Occurrences(own, np.full(len(own), number)) for own in find_sequence(reader, probe.steps)]
        self._loaded = Occurrences.joined(found)
        if kinds is not None:
            is_wanted = np.array([kind in kinds for kind in Kind])
            self._loaded = self._loaded.where(is_wanted.take(snapshot.passage_kinds.take(self._loaded.passages)))
        passages = self._loaded.passages
        self._loaded_rows = snapshot.passage_rows.take(passages)
        self.totals = self._add_up(passages, Rows.joined(tallied))
        self._bounds = bounds = self.totals.terms.searchsorted(np.arange(len(self.terms) + 1))
        self.term_rows: Array = bounds[1:] - bounds[:-1]  # how many conversations hold each term
        before = offsets(self.totals.counts)[bounds]
        self.term_counts: Array = before[1:] - before[:-1]

    def _may_occur(self, steps: Sequence[Step], probes: Sequence[Probe], loaded: Occurrences) -> bool:
        """A whole question seldom occurs, and the rare words that are loaded already usually tell."""
        tallied = set(self._tallied_words.tags.tolist())
        rare = {
            probe.steps[0].key: number
            for number, probe in enumerate(probes)
            if probe.look is Look.WORD and probe.steps and number not in tallied
        }
        known = [(rare[step.key], step.offset) for step in steps if step.key in rare and not step.is_prefix]
        if not known:
            return True
        counts, starts = np.bincount(loaded.probes, None, len(probes)).tolist(), None
        for number, offset in sorted(known, key=lambda step: counts[step[0]]):
            own = (loaded.addresses[loaded.probes == number] - offset).tolist()
            if not (starts := set(own) if starts is None else starts.intersection(own)):
                return False
        return True

    def _load(self, words: Rows, scopes: dict[int, BitMap] | None) -> list[Occurrences]:
        """All occurrences of these words; of the common ones, only those in `scopes` if it is given."""
        reader = self._reader
        rare, counts = reader.rare_addresses(reader.lists(words))
        found = [Occurrences(rare, words.tags.repeat(counts))]
        if np.count_nonzero(counts) < len(counts):
            common = words.where(counts == 0)
            found.append(self._load_common(common, reader.common_numbers("words", common), scopes))
        return found

    def _load_common(self, words: Rows, numbers: Array, scopes: dict[int, BitMap] | None) -> Occurrences:
        own = []
        for number in numbers.tolist():
            home, bitmap = self._reader.bitmap(number)
            own.append((bitmap if scopes is None else bitmap & scopes[home]).to_array())
        sizes = np.array([len(addresses) for addresses in own], np.int64)
        addresses = self._reader.address_bases[words.homes].repeat(sizes)
        addresses += np.frombuffer(b"".join(own), np.uint32)
        return Occurrences(addresses, words.tags.repeat(sizes))

    def _add_up(self, passages: Array, tallied: Rows) -> Totals:
        """`passages` are those of what is loaded. `tallied` has common numbers in place of rows."""
        snapshot, loaded, width = self.snapshot, self._loaded, len(self._allowed)
        first_cells = self.probe_terms * width
        cells, counts = first_cells.take(loaded.probes) + self._loaded_rows, None
        weights = KIND_WEIGHTS.take(snapshot.passage_kinds.take(passages))
        weights *= self.probe_strengths.take(loaded.probes)
        if len(tallied.rows):
            tallies = self._reader.tallies(tallied.rows)
            more_cells = first_cells.take(tallied.tags).repeat(tallies.sizes)
            more_cells += snapshot.run_rows.take(tallies.runs)
            steps = (self.probe_strengths.take(tallied.tags) * np.float32(WEIGHT_STEP)).repeat(tallies.sizes)
            steps *= tallies.means
            steps *= tallies.counts
            counts = join([np.ones(len(cells)), tallies.counts], np.float64)
            weights = join([weights, steps], np.float64)
            cells = np.concatenate((cells, more_cells))
        if len(self.terms) * width <= max(_DENSE_LIMIT, 8 * len(cells)):
            cell_counts = np.bincount(cells, counts, len(self.terms) * width)
            used = ((cell_counts.reshape(-1, width) > 0) & self._allowed).ravel().nonzero()[0]
            cell_counts, cell_weights = cell_counts.take(used), np.bincount(cells, weights).take(used)
        else:
            used, places = np.unique(cells, return_inverse=True)
            kept = self._allowed.take(used % width)
            used, cell_counts, cell_weights = (
                used[kept],
                np.bincount(places, counts)[kept],
                np.bincount(places, weights)[kept],
            )
        terms = used // width
        return Totals(terms, used - terms * width, cell_counts.astype(np.int64), cell_weights)

    def loaded(self, terms: Array, chosen: Array) -> Occurrences:
        """Those occurrences of the terms in a mask that cost nothing more, in the rows of another."""
        found = self._loaded.where(chosen.take(self._loaded_rows))
        return found.where(terms[self.probe_terms].take(found.probes))

    def totals_of(self, terms: Array) -> Totals:
        """The items of the terms in a mask."""
        chosen, bounds = [False, *terms.tolist(), False], self._bounds.tolist()
        edges = [bound for bound, before, after in zip(bounds, chosen, chosen[1:], strict=False) if before != after]
        spans = list(map(slice, edges[::2], edges[1::2])) or [slice(0)]
        if len(spans) == 1:
            return Totals(*(column[spans[0]] for column in self.totals))
        return Totals(*(np.concatenate([column[span] for span in spans]) for column in self.totals))

    def per_row(self, totals: Totals, values: Array | None = None) -> Array:
        """Add up a value of each item by conversation, or count the items."""
        return np.bincount(totals.rows, values, len(self._allowed) - 1)

    def occurrences(self, terms: Array, rows: Array | None = None, with_common_parts: bool = True) -> Occurrences:
        """The occurrences of the terms in a mask, in these conversations or in all.

        A common part is spread over thousands of identifiers, which take long to load.
        """
        chosen = self._allowed
        if rows is not None:
            chosen = np.zeros(len(chosen), bool)
            chosen[rows] = True
        wanted, found = terms[self.probe_terms], [self.loaded(terms, chosen)]
        is_wanted = wanted[self._tallied_words.tags]
        parts = self._tallied_parts.where(wanted[self._tallied_parts.tags]) if with_common_parts else NO_ROWS
        if not (np.count_nonzero(is_wanted) or len(parts.rows)):
            return found[0]
        scopes = self._scopes(chosen)
        in_scope = np.zeros(len(self.snapshot.segments), bool)
        in_scope[list(scopes)] = True
        is_wanted &= in_scope[self._tallied_words.homes]
        found.append(self._load_common(self._tallied_words.where(is_wanted), self._word_numbers[is_wanted], scopes))
        if len(parts.rows):
            rare, *common = self._load(self._reader.holders(parts.where(in_scope[parts.homes])), scopes)
            found += rare.where(chosen.take(self.snapshot.passage_rows.take(rare.passages))), *common
        return Occurrences.joined(found)

    def _scopes(self, chosen: Array) -> dict[int, BitMap]:
        """For each segment, the addresses that belong to the chosen conversations."""
        snapshot = self.snapshot
        # A stretch of chosen runs lies between two edges, and may go on from one segment into the next.
        padded = np.zeros(len(snapshot.run_rows) + 2, bool)
        chosen.take(snapshot.run_rows, out=padded[1:-1])
        edges, bases = snapshot.run_passages[(padded[1:] != padded[:-1]).nonzero()[0]].tolist(), snapshot.passage_bases
        scopes = defaultdict[int, BitMap](BitMap)
        for first, end in zip(edges[::2], edges[1::2], strict=True):
            for home in range(bisect_right(bases, first) - 1, bisect_left(bases, end)):
                span = max(first, bases[home]) - bases[home], min(end, bases[home + 1]) - bases[home]
                scopes[home].add_range(span[0] << POSITION_BITS, span[1] << POSITION_BITS)
        return scopes
