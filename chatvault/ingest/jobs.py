"""What a worker is asked to read, and what it reports."""

from msgspec import Struct

from chatvault.index.entries import Entry


class Job(Struct, array_like=True, gc=False):
    source: str
    root: bytes
    path: bytes
    cost: int  # about how many bytes of text it will yield
    mtime: int
    previous: Entry | None = None  # a log's last reading, to go on from
    origins: bytes = b""  # of the messages of that reading
    serial: int = 0


class Report(Struct):
    """What became of a batch. Its entries are in the segment."""

    started: int = 0  # the jobs after these did not fit
    vanished: list[bytes] = []
    unsettled: list[int] = []
    titles_may_change: bool = False
