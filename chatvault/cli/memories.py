"""`chatvault memory list | enable | disable | edit | delete`."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap

import msgspec

from chatvault.cli.running import settings_of
from chatvault.cli.terminal import safe, safe_json, styled, warn
from chatvault.errors import UsageError, VaultError, quoted
from chatvault.store import memories
from chatvault.store.memories import Memory

_SHORT_ID = 8
_CHANGES = {
    "enable": memories.enable_memories,
    "disable": memories.disable_memories,
    "delete": memories.delete_memories,
}


def define(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "chatvault memory [list | enable ID... | disable ID... | edit ID [TEXT | -] | delete ID...] [OPTIONS]"
    )
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=["list", "enable", "disable", "edit", "delete"],
        help="clients see enabled memories only",
    )
    parser.add_argument(
        "words",
        nargs="*",
        metavar="ID",
        help="an id or a unique start of one; edit then takes the new text, - for standard input, or opens $EDITOR",
    )
    parser.add_argument("--json", action="store_true", help="print the listed or changed memories as JSON")
    parser.set_defaults(run=_run)
    # Before Python 3.13, an option between the action and the ids would leave those unparsed.
    parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]


def _run(options: argparse.Namespace) -> None:
    settings, action, words = settings_of(options), options.action, options.words
    if bool(words) == (action == "list"):
        raise UsageError("memory list takes no id" if words else f"memory {action} needs the id of a memory")
    folder, notes = settings.corpus_dir, list[str]()
    if action == "list":
        shown, notes = memories.read_memories(folder)
    else:
        settings.require_writable(f"memory {action}")
        shown = [_edit(folder, words[0], words[1:])] if action == "edit" else _CHANGES[action](folder, words)
    if options.json:
        print(safe_json(msgspec.json.encode({"memories": shown} | ({"notes": notes} if notes else {})).decode()))
        return
    _print(shown, _id_length(shown) if action == "list" else None, deleted=action == "delete")
    if not shown:
        print("There are no memories. A model proposes one with the tool save_memory.")
    elif action == "list" and not all(memory.enabled for memory in shown):
        print(styled("Clients see a memory after: chatvault memory enable ID", "dim"))
    for note in notes:
        warn(f"note: {note}")


def _print(shown: list[Memory], id_length: int | None, deleted: bool) -> None:
    for memory in shown:
        state = "deleted" if deleted else "enabled" if memory.enabled else "disabled"
        heading = (
            styled(memory.id[:id_length].replace("\n", "\\n"), "id"),
            styled(state, "good" if state == "enabled" else "dim"),
            styled((memory.created_at or "")[:10].replace("\n", " "), "dim"),
        )
        # Whole and indented: the person approves what they read here, and no text can pass for another entry.
        print("  ".join(heading).rstrip(), textwrap.indent(safe(memory.text), "    "), "", sep="\n")


def _id_length(shown: list[Memory]) -> int:
    length = _SHORT_ID
    while len({memory.id[:length] for memory in shown}) < len(shown):
        length *= 2
    return length


def _edit(folder: str, prefix: str, words: list[str]) -> Memory:
    memory = memories.find_memory(folder, prefix)
    if words:
        text = _typed(sys.stdin.buffer.read()) if words == ["-"] else " ".join(words)
        return memories.edit_memory(folder, memory.id, text)
    text = _from_editor(memory.text)
    try:
        return memories.edit_memory(folder, memory.id, text)
    except VaultError as error:
        raise VaultError(f"{error}\nYour text was:\n{text}" if text else f"{error}. Nothing was changed.") from None


def _from_editor(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and not sys.stdin.isatty():
        raise UsageError("memory edit needs the new text, or an editor in $EDITOR")
    is_windows = os.name == "nt"
    editor = editor or ("notepad" if is_windows else "vi")
    with tempfile.TemporaryDirectory(prefix="chatvault-") as scratch:
        path = os.path.join(scratch, "memory.txt")
        with open(path, "x", encoding="utf-8") as draft:
            draft.write(text + "\n")
        try:
            code = subprocess.call(f'{editor} "{path}"' if is_windows else [*shlex.split(editor), path])
        except (OSError, ValueError) as error:
            raise VaultError(f"The editor {quoted(editor)} cannot be started: {error}") from None
        if code:
            raise VaultError(f"The editor {quoted(editor)} ended with code {code}. Nothing was changed.")
        with open(path, "rb") as edited:
            return _typed(edited.read())


def _typed(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").rstrip("\n")
    except UnicodeDecodeError:
        raise VaultError("text: expected UTF-8. Nothing was changed.") from None
