"""A frozen list of all conversations. It keeps their compressed items and lets go of the index."""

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
        self.digest = xxh3_64_hexdigest(table[Column.ITEM_KEY][rows].tobytes())

    def __len__(self) -> int:
        return len(self._homes)

    def page(self, start: int, limit: int) -> list[Item]:
        places = zip(
            self._homes[start : start + limit].tolist(), self._places[start : start + limit].tolist(), strict=True
        )
        return [decode_item(self._records[home].read(place)) for home, place in places]
