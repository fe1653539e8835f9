"""Whether the archive is on. That is kept in its folder, so running servers follow a change at once."""

import os

import msgspec

from chatvault.config import Settings
from chatvault.errors import VaultError

VERSION = 1


class _State(msgspec.Struct):
    version: int
    on: bool = False


class NewerArchive(VaultError):
    """Its files can be neither read nor changed by this version."""


def state_file(archive_dir: str) -> str:
    return os.path.join(archive_dir, "archive.json")


def is_on(archive_dir: str) -> bool:
    """Raises `VaultError` if that cannot be told."""
    path = state_file(archive_dir)
    try:
        with open(path, "rb") as file:
            state = msgspec.json.decode(file.read().removeprefix(b"\xef\xbb\xbf"), type=_State)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise VaultError(f"{path} cannot be read: {error.strerror or error}") from None
    except (ValueError, RecursionError) as error:
        raise VaultError(f"{path} cannot be read: {error}. Delete it, and run `chatvault archive on`.") from None
    if state.version != VERSION:
        raise NewerArchive(f"{path} has version {state.version}, and this chatvault reads {VERSION}. Upgrade it.")
    return state.on


def set_on(settings: Settings, on: bool) -> None:
    from chatvault.store.files import make_folder, write_file

    settings.require_writable("archive on" if on else "archive off")
    if not is_on(settings.archive_dir) and not on and not os.path.isdir(settings.archive_dir):
        return
    try:
        make_folder(settings.archive_dir)
    except OSError as error:
        raise VaultError(f"{settings.archive_dir} cannot be written: {error.strerror or error}") from None
    write_file(state_file(settings.archive_dir), msgspec.json.encode(_State(VERSION, on)) + b"\n")
