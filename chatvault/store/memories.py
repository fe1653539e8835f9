"""Appends to `memories.json`, which people also edit by hand."""

import json
import os
import uuid

import msgspec

from chatvault.errors import VaultError
from chatvault.sources.corpus.source import MEMORIES_FILE
from chatvault.sources.loose_json import decode_text, parse_exactly
from chatvault.sources.text import encodable
from chatvault.store.files import locked_folder, write_file
from chatvault.times import now_ms, to_iso


class Memory(msgspec.Struct, rename="camel"):
    id: str
    text: str
    enabled: bool
    created_at: str


def add_memory(folder: str, text: str) -> Memory:
    """The memory starts disabled: only a person can enable it."""
    if not text.strip():
        raise VaultError(f"text: expected something to remember, got {text!r}")
    path = os.path.join(folder, MEMORIES_FILE)
    with locked_folder(folder):
        memory = Memory(str(uuid.uuid4()), encodable(text), False, to_iso(now_ms()))
        write_file(path, _appended(_read_array(path), memory).encode())
    return memory


def _read_array(path: str) -> str:
    """The file's text, checked to be a JSON array."""
    try:
        with open(path, "rb") as file:
            text = decode_text(file.read())
        if not text.strip():
            return "[]"
        if not isinstance(parse_exactly(text), list):
            before = text[: len(text) - len(text.lstrip())]
            line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
            raise ValueError(f"expected an array at line {line}, column {column}")
    except FileNotFoundError:
        return "[]"
    except OSError as error:
        raise VaultError(f"{path} cannot be read: {error.strerror or error}. Nothing was saved.") from None
    except ValueError as error:
        raise VaultError(f"{path}: {error}. Nothing was saved; mend the file and try again.") from None
    return text


def _appended(array: str, memory: Memory) -> str:
    """Splices the entry in, which leaves the others exactly as they were typed."""
    entries = array.rstrip().removesuffix("]").rstrip()
    entry = json.dumps([msgspec.to_builtins(memory)], ensure_ascii=False, indent=2).removeprefix("[") + "\n"
    if "\r\n" in array:
        entry = entry.replace("\n", "\r\n")
    return entries + ("" if entries.lstrip() == "[" else ",") + entry
