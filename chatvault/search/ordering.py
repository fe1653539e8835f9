"""The one order of results: by falling score, then newest first. The id's hash settles ties alike in every process."""

import numpy as np

from chatvault.index.arrays import Array
from chatvault.index.entries import Column
from chatvault.index.table import Table


def best_first(table: Table, rows: Array, scores: Array | None = None, count: int | None = None) -> Array:
    """The first `count` of these rows, or all. `scores` is indexed by row."""
    keys = [table[Column.UPDATED_AT]] if scores is None else [table[Column.UPDATED_AT], scores]
    if count is not None and 0 < count < len(rows):
        leading = keys[-1][rows]
        rows = rows[leading >= np.partition(leading, -count)[-count]]
    ordered: Array = rows[np.lexsort([table[Column.ID_KEY][rows], *(-key[rows] for key in keys)])]
    return ordered[:count]
