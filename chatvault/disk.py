"""The calls by which chatvault changes the disk. Call them as `disk.write(…)`, so that tests can make them fail."""

import os


def write(descriptor: int, data: bytes | memoryview) -> None:
    """All of the data, or an `OSError`."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def truncate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def rename(source: str, target: str) -> None:
    os.replace(source, target)


def remove(path: str) -> None:
    os.unlink(path)
