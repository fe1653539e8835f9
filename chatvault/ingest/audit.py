"""Looks for changes that a stamp does not show: in the middle of a large log that has grown, or in a large database.

That takes reading all of a conversation again, so each sweep reads only as much as the time since the last has earned.
"""

import math
import os
import random
from time import perf_counter

from chatvault.index.entries import Column, Flag
from chatvault.index.table import Table
from chatvault.ingest.plan import Survey, whole_check

_FIRST_BYTES = 16 << 20  # all that a single command reads, in about 5 ms
_BYTES_PER_SECOND = 32 << 20
_SWEEP_BYTES = 256 << 20  # unless one file is larger
_LEAST_BYTES = 1 << 20  # what opening a conversation in a database counts as


class Audit:
    def __init__(self) -> None:
        self._earned: float = _FIRST_BYTES
        self._earned_at = perf_counter()
        self._passed: dict[int, object] = {}  # by serial: the state of its database then
        self.must_finish = False  # the next sweep reads all that is in doubt

    def run(self, table: Table, survey: Survey) -> None:
        """Adds to the survey's `altered` entries."""
        now, self._earned_at = self._earned_at, perf_counter()
        self._earned += (self._earned_at - now) * _BYTES_PER_SECOND
        allowed, most = (math.inf, math.inf) if self.must_finish else (self._earned, _SWEEP_BYTES)
        self.must_finish, spent = False, 0
        for place, row, mark in self._in_doubt(table, survey):
            source, path, stat = survey.files[place]
            if spent >= most or spent + _LEAST_BYTES > allowed:
                break
            if spent + (cost := max(_LEAST_BYTES, stat.st_size)) > allowed:
                continue
            entry, spent = table.entry(row), spent + cost
            try:
                with source.open(os.fsdecode(path)) as file:
                    is_same = whole_check(file, entry.size if source.appends else None) == entry.whole
            except OSError:
                continue  # the listing reports it
            if is_same:
                self._passed[entry.serial] = mark
            else:
                survey.altered.add(entry.serial)
        self._earned = max(0.0, self._earned - spent)

    def _in_doubt(self, table: Table, survey: Survey) -> list[tuple[int, int, object]]:
        """In random order, so that commands which each read a part cover all in time."""
        rows = table.rows_of_paths(survey.path_keys)
        places = (rows >= 0).nonzero()[0]
        is_current = table[Column.STAMP][rows[places]] == survey.stamps[places]
        places = places[is_current & table.flagged(Flag.AUDITED)[rows[places]]]
        marks = {source: source.hidden_changes_mark() for source in {survey.files[own].source for own in places}}
        serials, owners, doubts = table[Column.SERIAL], table[Column.OWNER], []
        self._passed = {serial: self._passed[serial] for serial in self._passed.keys() & serials[rows[places]].tolist()}
        for place, row in zip(places.tolist(), rows[places].tolist(), strict=True):
            source, serial = survey.files[place].source, serials.item(row)
            may_differ = serial != owners.item(row) if source.appends else marks[source] is not None
            if may_differ and self._passed.get(serial, self) != marks[source]:
                doubts.append((place, row, marks[source]))
        random.shuffle(doubts)
        return doubts
