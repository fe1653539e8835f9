"""What a worker is asked to read, and what it reports."""

from msgspec import Struct

from chatvault.index.entries import Entry
from chatvault.store.forgotten import Gate


class Job(Struct, array_like=True, gc=False):
    source: str
    root: bytes
    path: bytes
    cost: int  # about how many bytes of text it will yield
    mtime: int
    previous: Entry | None = None  # a log's last reading, to go on from
    origins: bytes = b""  # of the messages of that reading
    serial: int = 0
    gate: Gate | None = None  # None holds nothing back


class Report(Struct):
    """What became of a batch. Its entries are in the segment."""

    started: int = 0  # the jobs after these did not fit
    rest: Job | None = None  # reads on in the last one's log, if that did not fit either
    vanished: list[bytes] = []
    unsettled: list[int] = []
    titles_may_change: bool = False

    def left_over(self, jobs: list[Job]) -> list[Job]:
        return ([self.rest] if self.rest else []) + jobs[self.started :]
