"""The one way that files which cannot be rebuilt are written: whole or not at all, and on disk before we return."""

import errno
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chatvault.errors import VaultError

LOCK_FILE = ".chatvault.lock"
LOCK_TIMEOUT_SECONDS = 30.0
# Windows refuses to replace a file while a reader or a virus scanner has it open.
_RENAME_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0) if sys.platform == "win32" else ()


def write_file(path: str, data: bytes) -> None:
    """A replaced file keeps its mode, a link keeps pointing at it, and a new file is private."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".chatvault-{os.urandom(8).hex()}.tmp")
    try:
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
                file.flush()
                with suppress(FileNotFoundError):
                    _copy_mode(target, temporary)
                os.fsync(file.fileno())
            _replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        _sync_folder(folder)
    except OSError as error:
        raise VaultError(f"{path} cannot be written: {error.strerror or error}") from None


@contextmanager
def locked_folder(folder: str, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Create the folder if need be, and keep other processes and threads from writing to it.

    Without this, two writers would read the same state, and the second rename would drop the first one's change.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.join(folder, LOCK_FILE))
    try:
        make_folder(os.path.abspath(folder))
        lock.acquire(timeout=timeout, poll_interval=0.01)
    except Timeout:
        raise VaultError(
            f"{folder} has been locked by another chatvault process for {timeout:g} s, so nothing was saved. "
            "Try again, or end that process if it is suspended."
        ) from None
    except OSError as error:
        raise VaultError(f"{folder} cannot be written: {error.strerror or error}") from None
    try:
        yield
    finally:
        lock.release()


def make_folder(folder: str) -> None:
    """Private to the user, as are any parents that it lacks. `folder` is absolute."""
    parent = os.path.dirname(folder)
    if os.path.isdir(folder) or parent == folder:
        return
    make_folder(parent)
    os.makedirs(folder, 0o700, exist_ok=True)
    _sync_folder(parent)


def _copy_mode(source: str, destination: str) -> None:
    mode = stat.S_IMODE(os.stat(source).st_mode)
    # A disk without modes, such as FAT, shows the same one for every file and refuses to set any.
    if mode != stat.S_IMODE(os.stat(destination).st_mode):
        os.chmod(destination, mode)


def _replace(temporary: str, target: str) -> None:
    for pause in _RENAME_PAUSES:
        try:
            return os.replace(temporary, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(temporary, target)


def _sync_folder(folder: str) -> None:
    if sys.platform == "win32":
        return  # a folder cannot be opened there
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # network and FUSE mounts may lack it
            raise
    finally:
        os.close(descriptor)
