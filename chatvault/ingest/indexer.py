"""Decides when to look at the disk. An idle server does so once an hour, for the archive, and uses no other CPU.

A request checks the recently active files itself, and sees every change that is over a second old: it starts a full
sweep in the background when the last is half that old, and waits for one when the last is older.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import perf_counter  # on Windows, `monotonic` is too coarse to tell whether a sweep began after a request
from typing import NamedTuple
from weakref import WeakSet

import msgspec

from chatvault.common.heap import release_free_memory
from chatvault.config import home_folder
from chatvault.errors import CacheDamaged, Closed, ProcessError, VaultError
from chatvault.index.cache import Cache
from chatvault.index.entries import Column, Flag
from chatvault.index.merge import choose_merge
from chatvault.index.snapshot import Snapshot
from chatvault.index.state import State
from chatvault.ingest.live_state import Access, LiveState
from chatvault.ingest.plan import Survey, make_plan, source_of
from chatvault.ingest.update import STALL_SECONDS, Updater
from chatvault.sources.base import Source
from chatvault.sources.enabled import Sources
from chatvault.sources.forget_list import ExclusionLoader
from chatvault.sources.kit.stat_cache import stat_if_there

FRESH_SECONDS = 1.0
CATCH_UP_SECONDS = 3600.0
_CLOSED = "The vault is closed."
_NEVER = -math.inf
# The coverage of an index that was complete, while the search for changes is overdue.
_ALL_BUT_CHANGES = 0.99
_ACTIVE_FILES = 16
_FINISH_AGAIN_SECONDS = 60.0
_RELEASE_SECONDS = 5.0  # a server gives free memory back no more often, since its next search has to fetch some again
# So few files are swept faster than a thread could be told to do it later.
_ALWAYS_SWEEP_FILES = 100
# When a request that has stood in a queue arrived. One look at the disk then serves all that arrived before it.
arrival: ContextVar[float | None] = ContextVar("arrival", default=None)


class IndexStatus(NamedTuple):
    """A snapshot, and how far to trust it."""

    snapshot: Snapshot
    coverage: float | None  # the share that is indexed; None if all is
    listing_failures: dict[str, str]
    cache_error: str | None


class _Sweep:
    def __init__(self) -> None:
        self.started = perf_counter()
        self.done = threading.Event()
        self.error: Exception | None = None


class Indexer:
    def __init__(
        self,
        sources: Sources,
        cache_dir: str | None,
        patience: float | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        """A request waits for a sweep until `patience` seconds after its start; with None, until it is done."""
        self.sources, self.exclusion_loader = sources, ExclusionLoader.of(sources.settings)
        # Processes that differ in excluded projects or archive would undo each other's work in one folder.
        places = [*sources.defaults, *(("excluded", folder) for folder in self.exclusion_loader.excluded)]
        if sources.settings.archive_dir != os.path.join(home_folder(), "archive"):
            places.append(("archive", sources.settings.archive_dir))
        identity = msgspec.msgpack.encode([(name, os.fsencode(root)) for name, root in places])
        self.cache = Cache(cache_dir, identity) if cache_dir else None
        self.finish_forgetting: Callable[[Indexer], None] | None = None  # tried while an entry is unfinished
        self._finish_at = self._release_at = _NEVER
        self._live_state = LiveState(self.cache, self.exclusion_loader)
        self._releases = 0  # the live state's, when the last complete sweep began
        self._updater = Updater(self._live_state, sources, on_progress, is_server=patience is not None)
        self._patience = patience
        self._guard = threading.Lock()
        self._sweep: _Sweep | None = None
        self._merger: threading.Thread | None = None
        # Weak, because Windows cannot delete a segment that is still mapped.
        self._merge_checked: WeakSet[Snapshot] = WeakSet()
        self.heals = 0
        self._swept_at = _NEVER  # when the last complete sweep began
        self._checked_at = _NEVER  # when the last complete check of the active files began
        self._changed_at = _NEVER
        self._fresh_for = 0.0
        self._failures: dict[str, str] = {}
        self._active: dict[bytes, Source] = {}
        # Own saves, with their times. Each is checked by every request, until a later sweep has covered it: before
        # that, a worker's older reading or another process's manifest can still replace it.
        self._written: dict[bytes, tuple[Source, float]] = {}

    def status(self, refresh: bool = True) -> IndexStatus:
        """The state to answer a request from. Raises `CacheDamaged`, after which the caller should `heal`."""
        asked = arrival.get() or perf_counter()
        not_before = max(asked - self._fresh_for, self._changed_at) if refresh else 0.0
        if refresh and self._fresh_for / 2 < asked - self._swept_at <= self._fresh_for:
            self._start_sweep()
        while True:
            in_time = self._await_sweep(not_before, self._patience)
            with self._live_state.mutex:
                if not self._check_files(active=refresh and max(self._swept_at, self._checked_at) < asked):
                    not_before = asked
                if refresh and self._releases != self._live_state.releases:
                    not_before = perf_counter()
                coverage = self._updater.coverage
                if coverage is not None and self._sweep:
                    not_before = max(not_before, self._sweep.started)
                elif self._swept_at < not_before:
                    coverage = 0.0 if self._swept_at == _NEVER else _ALL_BUT_CHANGES
                failures = self._failures | self._updater.archiver.failures
                index_status = IndexStatus(
                    self._live_state.state.snapshot, coverage, failures, self._live_state.cache_error
                )
            if coverage is None or not in_time:
                self._start_merging()
                return index_status

    def refresh(self) -> None:
        """Index every change made before this call, however long it takes."""
        self._updater.audit.must_finish = True
        self._await_sweep(perf_counter(), None)
        self._start_merging()

    @contextmanager
    def scrubbed(self) -> Iterator[tuple[Snapshot, str | None, bool]]:
        """Take the writer lock and rewrite the segments that hold forgotten text.

        Yields the result; its manifest, if it is published; and False if a stalled process has the lock.
        """
        live_state, cache = self._live_state, self.cache
        heartbeat, heard = None, perf_counter()
        while not self._updater.stopped.is_set():
            with live_state.access() as access:
                if access is not Access.BUSY:
                    live_state.purge()
                    with live_state.mutex:
                        manifest = cache.current if cache and not live_state.is_unpublished else None
                        yield live_state.state.snapshot, manifest, True
                    return
            if cache and heartbeat != (heartbeat := cache.heartbeat()):
                heard = perf_counter()
            if perf_counter() - heard > STALL_SECONDS:
                yield live_state.state.snapshot, None, False
                return
            self._updater.stopped.wait(0.05)
        raise Closed(_CLOSED)

    def warm_up(self) -> None:
        """Sweep now, and from then on often enough for no transcript to come and go unseen."""
        self._start_sweep()
        threading.Thread(target=self._sweep_hourly, name="chatvault-timer", daemon=True).start()

    def _sweep_hourly(self) -> None:
        while not self._updater.stopped.wait(CATCH_UP_SECONDS):
            self._start_sweep()

    def finish_archiving(self, on_progress: Callable[[float], None] | None = None) -> None:
        self._updater.archiver.finish(on_progress)

    def wrote(self, source: Source, path: str) -> None:
        """This process changed a file, which its next request must see."""
        with self._live_state.mutex:
            self._written[os.fsencode(path)] = source, perf_counter()

    def expect_change(self) -> None:
        """Another process changed some file, which the next request must see."""
        self._changed_at = perf_counter()

    def unindexed(self, source: Source, snapshot: Snapshot) -> list[str]:
        """The files of a source that the snapshot does not yet reflect."""
        return [os.fsdecode(job.path) for job in make_plan(State(snapshot), Survey([source])).jobs]

    def heal(self, heals_seen: int) -> None:
        """Drop the index, unless that was done since `heals` had this value: many threads may meet one damage."""
        with self._live_state.mutex:
            if self.heals == heals_seen:
                self.heals += 1
                self._live_state.reset()
                self._updater.archiver.clear()
                self._swept_at, self._active = _NEVER, {}

    def close(self, finish_merging: bool = True) -> None:
        if finish_merging:
            self.finish_archiving()
        if finish_merging and self._merger:
            self._merger.join()
        self._updater.stopped.set()
        if self._sweep:
            self._sweep.done.wait(None if finish_merging else 0.5)

    def _check_files(self, active: bool) -> bool:
        """Take in own saves, and changes to the `active` files. False if those are too large to do here."""
        self._live_state.check()
        self._live_state.apply_forget_list()
        written = {path: source for path, (source, _) in self._written.items()}
        files = (self._active if active else {}) | written
        began = perf_counter()
        complete = not files or self._updater.check(Survey((), files), written)
        if active and complete:
            self._checked_at = began
        # Without sweeps, as when the caller refreshes by hand, they would pile up.
        if len(written) > _ALWAYS_SWEEP_FILES and self._sweep and self._sweep.done.is_set():
            self._written.clear()
        return complete

    def _await_sweep(self, not_before: float, patience: float | None) -> bool:
        """Wait until a sweep that began at this time or later is complete. False if patience runs out first."""
        while not self._updater.stopped.is_set():
            if self._swept_at >= not_before:
                return True
            sweep = self._start_sweep()
            if not sweep.done.wait(None if patience is None else max(0.0, sweep.started + patience - perf_counter())):
                return False
            if isinstance(sweep.error, VaultError):
                raise sweep.error.reworded(str(sweep.error))
            if sweep.error:
                raise ProcessError(f"Indexing failed: {sweep.error!r}") from sweep.error
        raise Closed(_CLOSED)

    def _start_sweep(self) -> _Sweep:
        with self._guard:
            if self._sweep is None or self._sweep.done.is_set():
                sweep = _Sweep()
                threading.Thread(target=self._run_sweep, args=(sweep,), name="chatvault-sweep", daemon=True).start()
                self._sweep = sweep
            return self._sweep

    def _run_sweep(self, sweep: _Sweep) -> None:
        try:
            heals = self.heals
            try:
                self._update(sweep)
            except CacheDamaged:
                self.heal(heals)
                self._update(sweep)
        except Exception as error:
            with self._live_state.mutex:
                sweep.error, self._swept_at, self._updater.coverage = error, _NEVER, None
        finally:
            sweep.done.set()
        if self._patience is not None and perf_counter() >= self._release_at:
            self._release_at = perf_counter() + _RELEASE_SECONDS
            release_free_memory()

    def _survey(self, sources: list[Source]) -> Survey:
        started = perf_counter()
        survey = Survey(sources)
        # Where listing itself is slow, sweeping every second would leave no time for searching.
        many = len(survey.files) > _ALWAYS_SWEEP_FILES
        self._fresh_for = max(FRESH_SECONDS, 4 * (perf_counter() - started)) if many else 0.0
        self._failures = survey.failures
        return survey

    def _update(self, sweep: _Sweep) -> None:
        heals = self.heals
        try:
            if self.exclusion_loader.excluded and self.cache and self._swept_at == _NEVER:
                self._drop_unfiltered_caches(self.cache)
            with self._live_state.mutex:
                self._live_state.open()
                releases = self._live_state.releases
            # What one round reads may name a project that holds files of its own.
            snapshot, swept = None, None
            while snapshot is not (snapshot := self._live_state.state.snapshot):
                if (sources := self.sources.present(snapshot.table.folders)) == swept:
                    break
                self._updater.sweep(self._survey(swept := sources))
        finally:
            self._live_state.check()  # damage during the sweep can show as any error, or as none
        with self._live_state.mutex:
            if self._updater.stopped.is_set() or heals != self.heals:
                return
            table = self._live_state.state.snapshot.table
            if len(table) > _ALWAYS_SWEEP_FILES:
                newest = (-table[Column.MTIME]).argpartition(_ACTIVE_FILES)[:_ACTIVE_FILES]
                entries = map(table.entry, newest[~table.flagged(Flag.EXCLUDED)[newest]].tolist())
                self._active = {entry.path: source_of(entry) for entry in entries}
            self._written = {path: save for path, save in self._written.items() if save[1] >= sweep.started}
            self._swept_at, self._releases = sweep.started, releases

    def _drop_unfiltered_caches(self, cache: Cache) -> None:
        """If this index is new, or older than the settings file, the others may hold what is now excluded."""
        from chatvault.index.folders import empty_folder, index_folders

        with suppress(OSError):
            settings = stat_if_there(os.path.join(home_folder(), "config.toml"))
            if cache.heartbeat() <= (settings.st_mtime_ns if settings else 0):
                for folder in set(index_folders(os.path.dirname(cache.folder))) - {cache.folder}:
                    with suppress(OSError):
                        empty_folder(folder)
                os.utime(cache.folder)

    def _start_merging(self) -> None:
        state, is_indexing = self._live_state.state, self._updater.coverage is not None
        snapshot = state.snapshot
        must_finish = self._is_finishing_due() and not is_indexing
        with self._guard:
            if not (state.needs_purge or must_finish) and (snapshot in self._merge_checked or is_indexing):
                return
            if self._merger and self._merger.is_alive():
                return
            self._merge_checked.add(snapshot)
            if must_finish or choose_merge(snapshot, state.needs_purge):
                self._merger = threading.Thread(
                    target=self._run_merges, args=(must_finish,), name="chatvault-merge", daemon=True
                )
                self._merger.start()

    def _is_finishing_due(self) -> bool:
        return self._live_state.is_forgetting and perf_counter() >= self._finish_at

    def _run_merges(self, must_finish: bool) -> None:
        heals = self.heals
        try:
            if must_finish:
                self._finish_at = perf_counter() + _FINISH_AGAIN_SECONDS
                if self.finish_forgetting:
                    self.finish_forgetting(self)
            while not self._updater.stopped.is_set() and self._live_state.merge():
                pass
        except CacheDamaged:
            self.heal(heals)
        except VaultError:
            pass  # the vault is closed, or the forget list is broken, which the next request will say
