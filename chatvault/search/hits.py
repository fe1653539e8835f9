"""Every occurrence of a query's terms in the conversations that may be searched."""

from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, changes, from_bitmap, join
from chatvault.index.postings import POSITION_BITS
from chatvault.index.snapshot import Snapshot
from chatvault.index.weights import KIND_WEIGHTS
from chatvault.search.lookup import Lookup
from chatvault.search.terms import Role, Terms

_DENSE_LIMIT = 400_000

# glibc hands each large array back to the system, to be faulted in again by the next query, until it has seen a
# block of that size freed. This one is never touched.
np.empty(8 << 20, np.uint8)


class Occurrences(NamedTuple):
    addresses: Array
    probes: Array

    @property
    def passages(self) -> Array:
        return self.addresses >> POSITION_BITS

    def where(self, mask: Array) -> "Occurrences":
        return Occurrences(self.addresses.compress(mask), self.probes.compress(mask))


class Totals(NamedTuple):
    """One item for each term and each conversation that holds it."""

    terms: Array
    rows: Array
    counts: Array
    weights: Array  # the count, weighted by kind of message and by exactness


class _Common(NamedTuple):
    home: int
    number: int
    probe: int


class Hits:
    """Rare words are loaded at once. A common word is counted by its tally, and loaded only where it is asked for."""

    def __init__(self, snapshot: Snapshot, query: Terms, allowed: Array) -> None:
        self.snapshot = snapshot
        self.terms = query.terms
        self.roles = np.array([term.role for term in query.terms])
        self.probe_terms = np.array([probe.term for probe in query.probes])
        self.probe_strengths = np.array([probe.strength for probe in query.probes], np.float32)
        self.probe_widths = [probe.width for probe in query.probes]
        self._allowed = np.append(allowed, False)
        self._common: list[_Common] = []
        self._tallies: list[tuple[Array, Array, Array]] = []
        loaded = self._gather(Lookup(query.probes))
        rows = snapshot.passage_rows.take(loaded.passages)
        kept = self._allowed.take(rows)
        self._loaded, self._loaded_rows = (loaded, rows) if kept.all() else (loaded.where(kept), rows.compress(kept))
        self.totals = self._add_up()

    def _gather(self, lookup: Lookup) -> Occurrences:
        addresses, probes = [], []
        for home, segment in enumerate(self.snapshot.segments):
            base, postings = self.snapshot.passage_bases[home] << POSITION_BITS, segment.postings
            singles = lookup.sequences(segment)
            rows, finders = lookup.rows(segment)
            if len(rows):
                counts = postings.rare_counts(rows)
                addresses.append(postings.rare_addresses(rows, counts) + base)
                probes.append(finders.repeat(counts))
                common = (counts == 0).nonzero()[0]
                for number, probe in zip(
                    postings.common_numbers(rows[common]).tolist(), finders[common].tolist(), strict=True
                ):
                    if (tally := postings.tally(number)) is None:
                        singles.append((probe, from_bitmap(postings.bitmap(number))))
                    else:
                        self._common.append(_Common(home, number, probe))
                        self._tallies.append(tally)
            for probe, found in singles:
                addresses.append(np.add(found, base, dtype=np.int64))
                probes.append(np.full(len(found), probe))
        return Occurrences(join(addresses, np.int64), join(probes, np.int64))

    def _add_up(self) -> Totals:
        snapshot, loaded = self.snapshot, self._loaded
        rows, probes, counts = self._loaded_rows, loaded.probes, None
        weights = KIND_WEIGHTS.take(snapshot.passage_kinds.take(loaded.passages))
        if self._tallies:
            runs, tally_counts, tally_weights = zip(*self._tallies, strict=True)
            sizes = [len(own) for own in runs]
            bases = np.repeat([snapshot.run_bases[common.home] for common in self._common], sizes)
            counts = join([np.ones(len(rows)), *tally_counts], np.float64)
            rows = np.concatenate((rows, snapshot.run_rows.take(join(runs, np.int64) + bases)))
            probes = np.concatenate((probes, np.repeat([common.probe for common in self._common], sizes)))
            weights = join([weights, *tally_weights], np.float32)
        weights *= self.probe_strengths.take(probes)
        width = len(self._allowed)
        cells = self.probe_terms.take(probes) * width + rows
        if len(self.terms) * width <= max(_DENSE_LIMIT, 4 * len(cells)):
            cell_counts = np.bincount(cells, counts)
            used = cell_counts.nonzero()[0]
            cell_counts, cell_weights = cell_counts[used], np.bincount(cells, weights)[used]
        else:
            used, places = np.unique(cells, return_inverse=True)
            cell_counts, cell_weights = np.bincount(places, counts), np.bincount(places, weights)
        terms, rows = np.divmod(used, width)
        kept = self._allowed.take(rows)
        return Totals(terms[kept], rows[kept], cell_counts[kept].astype(np.int64), cell_weights[kept])

    def per_row(self, values: Array, terms: Array | None = None) -> Array:
        """Add up a value of each item of `totals` by conversation, for all terms or those in a mask."""
        if terms is not None:
            values = values * terms.take(self.totals.terms)
        return np.bincount(self.totals.rows, values, len(self._allowed) - 1)

    def per_term(self, values: Array | None = None) -> Array:
        return np.bincount(self.totals.terms, values, len(self.terms))

    @property
    def telling_terms(self) -> Array:
        return np.array([not term.is_stop_word for term in self.terms])

    @property
    def matching_terms(self) -> Array:
        mask: Array = self.roles != Role.BONUS
        return mask

    def occurrences(self, terms: Array, rows: Array | None = None) -> Occurrences:
        """The occurrences of the terms in a mask, in these conversations or in all."""
        chosen = self._allowed
        if rows is not None:
            chosen = np.zeros(len(chosen), bool)
            chosen[rows] = True
        wanted = terms.take(self.probe_terms)
        loaded = self._loaded.where(chosen.take(self._loaded_rows) & wanted.take(self._loaded.probes))
        common = [common for common in self._common if wanted[common.probe]]
        if not common:
            return loaded
        scopes = self._scopes(chosen)
        addresses, probes = [loaded.addresses], [loaded.probes]
        for home, number, probe in common:
            if scope := scopes.get(home):
                found = from_bitmap(self.snapshot.segments[home].postings.bitmap(number) & scope)
                addresses.append(np.add(found, self.snapshot.passage_bases[home] << POSITION_BITS, dtype=np.int64))
                probes.append(np.full(len(found), probe))
        return Occurrences(np.concatenate(addresses), np.concatenate(probes))

    def _scopes(self, chosen: Array) -> dict[int, BitMap]:
        """For each segment, the addresses that belong to the chosen conversations."""
        snapshot = self.snapshot
        runs = chosen.take(snapshot.run_rows).nonzero()[0]
        homes = np.searchsorted(snapshot.run_bases, runs, "right") - 1
        opens = changes(runs - np.arange(len(runs))) | changes(homes)
        closes = np.roll(opens, -1)
        firsts, ends = snapshot.run_passages[runs[opens]], snapshot.run_passages[runs[closes] + 1]
        scopes: dict[int, BitMap] = {}
        for home, first, end in zip(homes[opens].tolist(), firsts.tolist(), ends.tolist(), strict=True):
            base = snapshot.passage_bases[home]
            scopes.setdefault(home, BitMap()).add_range(first - base << POSITION_BITS, end - base << POSITION_BITS)
        return scopes
