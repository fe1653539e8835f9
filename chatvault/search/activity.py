"""Counts conversations by period, project and platform."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from chatvault.index.entries import Column
from chatvault.index.table import Table
from chatvault.search.filters import allowed_rows
from chatvault.search.request import Filters


class Activity(NamedTuple):
    periods: list[int]  # how many were last updated from each edge up to, but not at, the next
    projects: Counter[str]  # without those that have none
    platforms: Counter[str]
    notes: list[str]


def count_activity(table: Table, filters: Filters, edges: Sequence[int]) -> Activity:
    allowed, notes = allowed_rows(table, filters)
    before_edges = np.sort(table[Column.UPDATED_AT][allowed]).searchsorted(edges)
    kept = allowed.tolist()
    projects = Counter(places.partition("\n")[0] for places in compress(table.texts("folder"), kept))
    del projects[""]
    return Activity(np.diff(before_edges).tolist(), projects, Counter(compress(table.texts("platform"), kept)), notes)
