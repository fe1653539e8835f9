"""A frozen list of all conversations. It keeps their compressed items and lets go of the index."""

import copy
from typing import Self

import numpy as np
from xxhash import xxh3_64_hexdigest

from chatvault.index.entries import Column, Item, decode_item
from chatvault.index.snapshot import Snapshot


class Inventory:
    """In order of id, so that every process that sees the same items numbers them alike."""

    def __init__(self, snapshot: Snapshot) -> None:
        table = snapshot.table
        rows = np.array(sorted(table.visible.nonzero()[0].tolist(), key=table.texts("id").__getitem__), np.int64)
        self._homes, self._places = table.homes[rows], table.places[rows]
        self._records = [segment.entries.detached_items for segment in snapshot.segments]
        self._id_keys = table[Column.ID_KEY][rows]
        self._positions = np.arange(len(rows), dtype=np.int32)  # as cursors count
        self.first_length, self.obeys = len(rows), snapshot.obeys
        self.digest = xxh3_64_hexdigest(table[Column.ITEM_KEY][rows].tobytes())

    def __len__(self) -> int:
        return len(self._homes)

    def narrowed(self, current: "Inventory") -> Self:
        """After a forget: the items that are still there, as they are now, since a title may have gone too."""
        narrow = copy.copy(self)
        _, own, theirs = np.intersect1d(self._id_keys, current._id_keys, return_indices=True)
        theirs, own = theirs[own.argsort()], np.sort(own)
        narrow._id_keys, narrow._positions = self._id_keys[own], self._positions[own]
        narrow._homes, narrow._places = current._homes[theirs], current._places[theirs]
        narrow._records, narrow.obeys = current._records, current.obeys
        return narrow

    def position_of(self, number: int) -> int:
        """Where an item stood at first. A cursor holds this, and so outlasts a narrowing."""
        return int(self._positions[number])

    def number_at(self, position: int) -> int:
        return int(self._positions.searchsorted(position))

    def page(self, start: int, limit: int) -> list[Item]:
        places = zip(
            self._homes[start : start + limit].tolist(), self._places[start : start + limit].tolist(), strict=True
        )
        return [decode_item(self._records[home].read(place)) for home, place in places]
