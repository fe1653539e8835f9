"""Decides when to look at the disk. Requests trigger all work and timers none, so an idle server uses no CPU.

A request checks the recently active files itself, and sees every change that is over a second old: it starts a full
sweep in the background when the last is half that old, and waits for one when the last is older.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from chatvault.errors import CacheDamaged, VaultError
from chatvault.index.cache import Cache
from chatvault.index.entries import Column
from chatvault.index.merging import choose_merge
from chatvault.index.snapshot import Snapshot
from chatvault.index.state import State
from chatvault.ingest.ledger import Ledger
from chatvault.ingest.planning import Survey, make_plan
from chatvault.ingest.updating import Updater
from chatvault.sources.base import Source

FRESH_SECONDS = 1.0
_CLOSED = "The vault is closed."
_ACTIVE_FILES = 16
# So few files are swept faster than a thread could be told to do it later.
_ALWAYS_SWEEP_FILES = 100


class Standing(NamedTuple):
    """A snapshot, and how far to trust it."""

    snapshot: Snapshot
    coverage: float | None  # the share that is indexed; None if all is
    listing_failures: dict[str, str]
    cache_error: str | None


class _Sweep:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.done = threading.Event()
        self.error: Exception | None = None


class Keeper:
    def __init__(
        self,
        sources: Sequence[Source],
        cache_dir: str | None,
        patience: float | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        """A request waits for a sweep until `patience` seconds after its start; with None, until it is done."""
        self.sources = {source.name: source for source in sources}
        identity = msgspec.msgpack.encode([(source.name, os.fsencode(source.root)) for source in sources])
        self.cache = Cache(cache_dir, identity) if cache_dir else None
        self._ledger = Ledger(self.cache)
        self._updater = Updater(self._ledger, on_progress)
        self._patience = patience
        self._guard = threading.Lock()
        self._sweep: _Sweep | None = None
        self._merger: threading.Thread | None = None
        self._merge_checked: Snapshot | None = None
        self._swept_at: float | None = None  # when the last complete sweep began
        self._fresh_for = 0.0
        self._failures: dict[str, str] = {}
        self._active: dict[bytes, Source] = {}
        self._written: dict[bytes, Source] = {}

    def standing(self, refresh: bool = True) -> Standing:
        """The state to answer a request from. Raises `CacheDamaged`, after which the caller should `heal`."""
        if self._updater.stopped.is_set():
            raise VaultError(_CLOSED)
        self._check_segments()
        now = time.monotonic()
        if self._swept_at is None or (refresh and now - self._swept_at > self._fresh_for):
            self._await_sweep(now - self._fresh_for, self._patience)
        elif refresh and now - self._swept_at > self._fresh_for / 2:
            self._start_sweep()
        with self._ledger.mutex:
            files = (self._active if refresh and (self._swept_at or 0) < now else {}) | self._written
            if files and not self._updater.check(Survey((), files), self._written):
                self._swept_at = None
            snapshot, coverage = self._ledger.state.snapshot, self._updater.coverage
        if self._swept_at is None and coverage is None:
            self._await_sweep(now, self._patience)
            with self._ledger.mutex:
                snapshot, coverage = self._ledger.state.snapshot, self._updater.coverage
        if self._swept_at is None and coverage is None:
            coverage = 0.0
        self._start_merging()
        return Standing(snapshot, coverage, self._failures, self._ledger.cache_error)

    def refresh(self) -> None:
        """Index every change made before this call, however long it takes."""
        self._await_sweep(time.monotonic(), None)
        self._start_merging()

    def warm_up(self) -> None:
        self._start_sweep()

    def wrote(self, source: str, path: str) -> None:
        """This process changed a file, which its next request must see."""
        with self._ledger.mutex:
            self._written.pop(os.fsencode(path), None)
            self._written[os.fsencode(path)] = self.sources[source]
            if len(self._written) > _ACTIVE_FILES:
                try:
                    self._updater.check(Survey((), self._written), self._written)
                except CacheDamaged:
                    self.heal()
                del self._written[next(iter(self._written))]

    def unindexed(self, source: str, snapshot: Snapshot) -> list[str]:
        """The files of a source that the snapshot does not yet reflect."""
        return [os.fsdecode(job.path) for job in make_plan(State(snapshot), Survey([self.sources[source]])).jobs]

    def heal(self) -> None:
        with self._ledger.mutex:
            self._ledger.reset()
            self._swept_at, self._active = None, {}

    def close(self, finish_merging: bool = True) -> None:
        if finish_merging and self._merger:
            self._merger.join()
        self._updater.stopped.set()
        if self._sweep:
            self._sweep.done.wait(None if finish_merging else 0.5)

    def _check_segments(self) -> None:
        for segment in self._ledger.state.snapshot.segments:
            segment.check()

    def _await_sweep(self, not_before: float, patience: float | None) -> None:
        while self._swept_at is None or self._swept_at < not_before:
            if self._updater.stopped.is_set():
                raise VaultError(_CLOSED)
            sweep = self._start_sweep()
            if not sweep.done.wait(None if patience is None else max(0.0, sweep.started + patience - time.monotonic())):
                return
            if sweep.error:
                raise VaultError(f"Indexing failed: {sweep.error!r}") from sweep.error

    def _start_sweep(self) -> _Sweep:
        with self._guard:
            if self._sweep is None or self._sweep.done.is_set():
                self._sweep = _Sweep()
                threading.Thread(
                    target=self._run_sweep, args=(self._sweep,), name="chatvault-sweep", daemon=True
                ).start()
            return self._sweep

    def _run_sweep(self, sweep: _Sweep) -> None:
        try:
            survey = Survey(list(self.sources.values()))
            listing_took = time.monotonic() - sweep.started
            self._failures = survey.failures
            try:
                self._check_segments()
                self._update(survey, sweep)
            except CacheDamaged:
                self.heal()
                self._update(survey, sweep)
            # Where listing itself is slow, sweeping every second would leave no time for searching.
            self._fresh_for = max(FRESH_SECONDS, 4 * listing_took) if len(survey.files) > _ALWAYS_SWEEP_FILES else 0.0
        except Exception as error:
            sweep.error, self._swept_at = error, None
        finally:
            sweep.done.set()

    def _update(self, survey: Survey, sweep: _Sweep) -> None:
        self._updater.sweep(survey)
        with self._ledger.mutex:
            if self._updater.stopped.is_set():
                return
            table = self._ledger.state.snapshot.table
            if len(survey.files) > _ALWAYS_SWEEP_FILES:
                newest = (-table[Column.MTIME]).argpartition(min(_ACTIVE_FILES, len(table) - 1))[:_ACTIVE_FILES]
                self._active = {entry.path: self.sources[entry.source] for entry in map(table.entry, newest.tolist())}
            self._swept_at = sweep.started

    def _start_merging(self) -> None:
        snapshot = self._ledger.state.snapshot
        with self._guard:
            if snapshot is self._merge_checked or self._updater.coverage is not None:
                return
            if self._merger and self._merger.is_alive():
                return
            self._merge_checked = snapshot
            if choose_merge(snapshot):
                self._merger = threading.Thread(target=self._run_merges, name="chatvault-merge", daemon=True)
                self._merger.start()

    def _run_merges(self) -> None:
        try:
            while not self._updater.stopped.is_set() and self._ledger.merge():
                pass
        except CacheDamaged:
            self.heal()
