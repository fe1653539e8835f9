"""This process's state of the index, and every way it changes.

A state is complete in itself, whether its segments are in the cache or private. Each commit is published if the
writer lock is free and nobody else has published meanwhile; otherwise it stays private until a sweep sorts that out.
Forgotten text is first deleted from the state, which is quick, and then merged out of the segments that hold it.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto

import numpy as np
from msgspec import structs
from pyroaring import FrozenBitMap

from chatvault.errors import reason_of
from chatvault.index.cache import Cache
from chatvault.index.entries import Column, Flag, key_for
from chatvault.index.merge import choose_merge, merge
from chatvault.index.sections import Buffer
from chatvault.index.segment import Segment
from chatvault.index.snapshot import Snapshot
from chatvault.index.state import State, new_segment
from chatvault.ingest.plan import Job, Report
from chatvault.sources.forget_list import ExclusionLoader, Exclusions

_RETRY_CACHE_SECONDS = 60
# With more segments than this, a process merges even though the writer will throw its work away.
_TOO_MANY_SEGMENTS = 24


class Access(Enum):
    WRITER = auto()
    BUSY = auto()  # another process has the lock
    PRIVATE = auto()  # the cache is off or cannot be written


class LiveState:
    """Callers hold `mutex` around every change but `merge`."""

    def __init__(self, cache: Cache | None, exclusion_loader: ExclusionLoader) -> None:
        self.cache, self.exclusion_loader = cache, exclusion_loader
        self.cache_error: str | None = None
        self.mutex = threading.RLock()
        self.state = State()
        self.epoch = 0  # moves when the state is swapped for one that work in progress does not fit
        self.releases = 0  # moves when files are no longer held back, and so have to be read
        self.is_forgetting = False  # the list had an unfinished entry when it was last looked at
        self._merging = threading.Lock()
        self._published = self.state
        self._next_serial = 1
        self._retry_cache_at = 0.0

    @contextmanager
    def access(self) -> Iterator[Access]:
        with ExitStack() as stack:
            access = Access.PRIVATE
            if self.cache and time.monotonic() >= self._retry_cache_at:
                try:
                    access = Access.WRITER if stack.enter_context(self.cache.try_lock()) else Access.BUSY
                except OSError as error:
                    self._give_up_cache(error)
            yield access

    @property
    def is_unpublished(self) -> bool:
        if self.cache is None or not (self.state.snapshot.segments or self._published.snapshot.segments):
            return False
        return self.state is not self._published or self.cache.newest_manifest() is None

    def check(self) -> None:
        """Raise `CacheDamaged` if a mapped file has changed. Due after every wait, before the state is read again."""
        for segment in self.state.snapshot.segments:
            segment.check()

    def open(self) -> None:
        """With nothing of its own, a process starts from what is published."""
        if self.cache and not self.state.snapshot.segments and (published := self.cache.load_newer()):
            self.adopt(published)
        self.apply_forget_list()

    def adopt(self, published: State) -> None:
        self.state = self._published = published
        self.epoch += 1
        self.cache_error, self._retry_cache_at = None, 0.0

    def reject_published(self) -> None:
        """The cache holds less than this process does, so replace it when the lock is free."""
        self._published = State()

    def reset(self) -> None:
        """Start again from nothing, after damage."""
        if self.cache:
            self.cache.discard(self.state.snapshot)
        self.adopt(State())

    def numbered(self, jobs: list[Job]) -> list[Job]:
        for job in jobs:
            job.serial, job.exclusion_loader = self._take_serial(), self.exclusion_loader
        return jobs

    def _take_serial(self) -> int:
        self._next_serial = max(self._next_serial, self.state.snapshot.serial_limit) + 1
        return self._next_serial - 1

    def add(self, report: Report, data: Buffer) -> None:
        """Take in a batch. Its entries replace those of the same files."""
        segment, before, rules = new_segment(data), self.state.snapshot, self.exclusion_loader.exclusions()
        self._take_in(report, segment)
        if rules or (segment.entries.numbers[Column.FLAGS] & int(Flag.EXCLUDED)).any():
            from chatvault.ingest import exclusions

            # The list may have changed while the batch was read, and a log may name its project late.
            is_stale = exclusions.released(segment, rules) or any(exclusions.offending(segment, rules))
            if is_stale or exclusions.is_late(segment, before):
                self._exclude(rules)

    def _take_in(self, report: Report, segment: Segment) -> None:
        table, numbers = self.state.snapshot.table, segment.entries.numbers
        paths = np.append(numbers[Column.PATH_KEY], np.array([key_for(path) for path in report.vanished], np.int64))
        rows = table.rows_of_paths(paths)
        replaced = table[Column.SERIAL][rows[rows >= 0]]
        state = self.state.changed(segment, born=numbers[Column.SERIAL].tolist(), dead=replaced.tolist())
        self.state = structs.replace(state, unsettled=state.unsettled | FrozenBitMap(report.unsettled))

    def remove(self, deleted: Iterable[int], settled: Iterable[int]) -> None:
        state = self.state.changed(dead=deleted) if deleted else self.state
        self.state = structs.replace(state, unsettled=state.unsettled - FrozenBitMap(settled)) if settled else state

    def retitle(self) -> None:
        from chatvault.index.builder import SegmentBuilder
        from chatvault.ingest.titles import retitled_entries

        builder, report = SegmentBuilder(), Report()
        for entry in retitled_entries(self.state.snapshot):
            serial = self._take_serial()
            if entry.serial in self.state.unsettled:
                report.unsettled.append(serial)
            builder.entries.append(structs.replace(entry, serial=serial, title_owner=serial))
            builder.add_titles(serial, entry.titles)
        if builder.entries:
            self._take_in(report, new_segment(builder.finish()))

    def apply_forget_list(self) -> None:
        """Delete from the state what the forget list bars. It costs one `stat` unless the list has changed."""
        rules = self.exclusion_loader.exclusions()
        self.is_forgetting = bool(rules.forgotten.unfinished)
        if rules.forgotten.digest != self.state.snapshot.forget_digest:
            self._exclude(rules)

    def _exclude(self, rules: Exclusions) -> None:
        from chatvault.index.builder import SegmentBuilder
        from chatvault.ingest import exclusions

        before, builder, report = self.state, SegmentBuilder(), Report()
        segments, live = before.snapshot.segments, before.snapshot.live
        offenders = [entry for segment in segments for entry in exclusions.offending(segment, rules)]
        released = [serial for segment in segments for serial in exclusions.released(segment, rules) if serial in live]
        try:
            self.remove(released, ())
            for entry in offenders:
                if entry.serial in live:
                    builder.entries.append(structs.replace(entry, serial=self._take_serial()))
                    if entry.serial in before.unsettled:
                        report.unsettled.append(builder.entries[-1].serial)
            if builder.entries:
                self._take_in(report, new_segment(builder.finish()))
                self.retitle()
            state, snapshot = self.state, self.state.snapshot
            needs_purge = (
                exclusions.needs_purge(snapshot, [entry.serial for entry in offenders]) if rules else frozenset()
            )
        except BaseException:
            self.state = before  # or the second try would not know what the first has deleted
            raise
        snapshot = Snapshot(snapshot.segments, snapshot.live, rules.forgotten.digest)
        self.state = State(snapshot, state.unsettled, state.needs_purge | needs_purge)
        self.epoch += bool(offenders or released or needs_purge)
        self.releases += bool(released)

    def commit(self) -> None:
        if not self.cache or not self.is_unpublished:
            return
        with self.access() as access:
            if access is Access.WRITER and self.cache.newest_manifest() in (None, self.cache.current):
                # Under the lock: whoever forgets writes the list first, and then takes the lock to look.
                self.apply_forget_list()
                if not all(os.path.exists(os.path.join(self.cache.folder, name)) for name in self.state.needs_purge):
                    return  # it would write forgotten text
                try:
                    self.state = self._published = self.cache.publish(self.state)
                    self.cache_error = None
                except OSError as error:
                    self._give_up_cache(error)

    def purge(self) -> None:
        """Go on from the newest published state, and rewrite what holds forgotten text. The caller has `access`."""
        with self.mutex:
            self.check()
            if self.cache and (published := self.cache.load_newer()):
                self.adopt(published)
            self.apply_forget_list()
            self.commit()  # so that others see what is left to do, should this process die
        while self.state.needs_purge:
            self.merge()

    def _give_up_cache(self, error: OSError) -> None:
        self.cache_error = reason_of(error)
        self._retry_cache_at = time.monotonic() + _RETRY_CACHE_SECONDS

    def merge(self) -> bool:
        """Do one merge, if one is due. Searches and small updates go on meanwhile."""
        with self._merging:
            return self._merge()

    def _merge(self) -> bool:
        with self.mutex:
            self.check()
            snapshot, needs_purge, epoch = self.state.snapshot, self.state.needs_purge, self.epoch
        chosen = choose_merge(snapshot, needs_purge)
        if not chosen:
            return False
        with self.access() as access:
            if access is Access.BUSY and len(snapshot.segments) <= _TOO_MANY_SEGMENTS:
                return False
            merged = new_segment(merge(snapshot, chosen))
            with self.mutex:
                if epoch != self.epoch:
                    return False
                self.check()
                self.state = self.state.changed(merged, replaced=chosen)
                self.commit()
        return True
