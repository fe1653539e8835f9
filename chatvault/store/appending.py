"""Appends to a file under a lock on the file itself, so that no other file appears beside it."""

import errno
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from chatvault import disk
from chatvault.errors import Unreadable, VaultError
from chatvault.store.files import LOCK_TIMEOUT_SECONDS, sync_folder

_POLL_SECONDS = 0.005
_A_LINK = "it is a link, and only the file itself is used. Replace it with a plain file"

if sys.platform == "win32":
    import msvcrt

    _NO_FOLLOW = _NO_WAIT = 0

    def _try_lock(file: FileIO) -> None:
        # Locks are mandatory here, so take a byte that no reader reaches.
        file.seek(1 << 40)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _NO_FOLLOW, _NO_WAIT = os.O_NOFOLLOW, os.O_NONBLOCK  # opening a named pipe would wait for its other end

    def _try_lock(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def open_plain(path: str, mode: str) -> FileIO:
    """Open a regular file that is no symbolic link. A new one is private. Raises `OSError` or `Unreadable`."""
    if os.path.islink(path):
        raise Unreadable(_A_LINK)
    file = FileIO(path, mode, opener=lambda name, flags: os.open(name, flags | _NO_FOLLOW | _NO_WAIT, 0o600))
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise Unreadable("it is not a regular file")
    return file


@contextmanager
def locked_file(path: str, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[FileIO]:
    """Create the file if need be, and keep other processes and threads from appending to it."""
    try:
        with open_plain(path, "a+") as file:
            if os.fstat(file.fileno()).st_nlink > 1:
                raise Unreadable(_A_LINK)
            _lock(file, timeout)
            if not os.fstat(file.fileno()).st_size:  # a new file's name has to last before anything in it can
                sync_folder(os.path.dirname(os.path.abspath(path)))
            yield file
    except OSError as error:
        raise VaultError(f"{path} cannot be written: {error.strerror or error}") from None
    except Unreadable as error:
        raise VaultError(f"{path} cannot be written: {error}") from None


def append(file: FileIO, data: bytes) -> None:
    """All of it or none, and on disk before this returns."""
    size = file.seek(0, os.SEEK_END)
    try:
        disk.write(file.fileno(), data)
        disk.sync(file.fileno())
    except BaseException:
        with suppress(OSError):
            disk.truncate(file.fileno(), size)
        raise


def _lock(file: FileIO, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        try:
            return _try_lock(file)
        except (BlockingIOError, PermissionError):
            if time.monotonic() >= deadline:
                raise OSError(errno.EAGAIN, f"another process has kept it locked for {timeout:g} s") from None
            time.sleep(_POLL_SECONDS)
