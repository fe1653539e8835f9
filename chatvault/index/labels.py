"""Facts about tool calls, as keys in the same index as words. A label stands at its message's first address.

No word begins with the byte 2, so no query can find a label. Paths and commands are hashed to keep the keys short:
whoever finds a message by one checks the message itself. Errors need no label, since their words have positions.
"""

from functools import lru_cache
from zlib import crc32

from chatvault.calls.paths import parts_of
from chatvault.calls.shell import essence
from chatvault.calls.touches import CHANGES, Operation, touches_of
from chatvault.index.keys import shortened
from chatvault.model import Action, Kind, Message, Outcome

TOOL = b"\2t"  # then the action, a colon and the name
COMMAND = b"\2c"  # then six hex digits of a hash
RESULT = b"\2r"  # then the outcome's letter, and the index of the call in at least five hex digits
FILE = b"\2f"  # then hashes of the name and of its folder's name, and the operation's letter
CHANGES_FILES = b"\2w"
LISTS_TASKS = b"\2l"
OUTCOME_LETTERS = {outcome: outcome.encode()[:1] for outcome in Outcome}
NO_FOLDER = b"-----"


def labels_of(message: Message) -> set[bytes]:
    """The labels of a message that holds a call or a result."""
    call, result = message.call, message.result
    if message.kind is Kind.ECHO:
        return set()
    if call is None:
        if result is None:
            return set()
        letter = OUTCOME_LETTERS[result.outcome]
        return {RESULT + letter if result.call_index is None else b"\2r%b%05x" % (letter, result.call_index)}
    labels = {_tool_label(call.action, call.name)}
    if call.command:
        labels.add(b"\2c%06x" % (crc32(essence(call.command)[1].encode()) >> 8))
    if call.open_tasks is not None:
        labels.add(LISTS_TASKS)
    for path, operation in touches_of(call, message.text):
        if key := _file_label(path, operation):
            labels.add(key)
            if operation in CHANGES:
                labels.add(CHANGES_FILES)
    return labels


def name_prefix(name: str) -> bytes:
    """How the labels of all files with this name begin."""
    return b"\2f%08x" % crc32(name.lower().encode())


def folder_hash(name: str) -> bytes:
    return b"%05x" % (crc32(name.lower().encode()) >> 12)


@lru_cache(maxsize=1024)
def _tool_label(action: Action, name: str) -> bytes:
    return shortened(TOOL + f"{action}:{name}".replace("\0", "").encode())


@lru_cache(maxsize=1024)
def _file_label(path: str, operation: Operation) -> bytes | None:
    if not (parts := parts_of(path)):
        return None
    folder = folder_hash(parts[-2]) if len(parts) > 1 else NO_FOLDER
    return name_prefix(parts[-1]) + folder + operation[0].encode()
