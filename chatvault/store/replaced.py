"""Keeps what a save has replaced, in the corpus folder's `.replaced`, until it is restored or forgotten."""

import os
from hashlib import sha256

from chatvault.common.files import make_folder, write_file

_FOLDER, _ENDING = ".replaced", ".replaced"


def keep_version(corpus_dir: str, conversation_id: str, data: bytes) -> None:
    """Under the corpus's lock, and before the file is replaced."""
    versions = versions_of(corpus_dir, conversation_id)
    if versions:
        with open(versions[-1], "rb") as file:
            if file.read() == data:
                return
    make_folder(os.path.join(corpus_dir, _FOLDER))
    number = int(versions[-1].split(".")[-2]) + 1 if versions else 1
    write_file(os.path.join(corpus_dir, _FOLDER, f"{_stem(conversation_id)}{number:06}{_ENDING}"), data)


def versions_of(corpus_dir: str, conversation_id: str) -> list[str]:
    """Oldest first. Each is a corpus file as it stood."""
    stem = _stem(conversation_id)
    return [path for path in all_versions(corpus_dir) if os.path.basename(path).startswith(stem)]


def all_versions(corpus_dir: str) -> list[str]:
    folder = os.path.join(corpus_dir, _FOLDER)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in sorted(names) if name.endswith(_ENDING) and name[0] != "."]


def _stem(conversation_id: str) -> str:
    return sha256(conversation_id.encode()).hexdigest()[:24] + "."
