"""Reads a recorder's file as one conversation, which grows by a turn at a time."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from chatvault.fingerprints import origin_of, record_key
from chatvault.model import Action, ToolCall
from chatvault.sources.base import FROM_THE_START, Listing, Piece, Resume
from chatvault.sources.json_lines import PIECE_BYTES
from chatvault.sources.lines import MAX_LINE_BYTES, read_lines
from chatvault.sources.project_files import list_project_file, require_plain_text
from chatvault.sources.recorder import layout
from chatvault.sources.transcripts import AgentSource, Transcript

# Any file may repeat turns of any other, as the global one does, so all count as forks of one conversation.
_COMMON_FORK_POINT = origin_of(record_key(layout.PLATFORM), b"")
_REMEMBERED_TURNS = 32
_FILE_OPERATION = re.compile(r"file_op: *([^;]*[^;\s])")


class RecorderSource(AgentSource):
    name = layout.PLATFORM
    appends = True
    text_share = 0.9

    def find(self) -> Listing:
        is_global = os.path.basename(self.root) == layout.GLOBAL_FOLDER
        return list_project_file(self.root, layout.GLOBAL_FILE if is_global else layout.PROJECT_FILE)

    def fill(self, transcript: Transcript, file: BinaryIO, path: str) -> None:
        for _ in _read_turns(transcript, file, path, 0):
            pass

    def _pieces(self, transcript: Transcript, file: BinaryIO, path: str, resume: Resume | None) -> Iterator[Piece]:
        piece_start = offset = resume.offset if resume else 0
        for offset in _read_turns(transcript, file, path, piece_start):
            if piece_start + PIECE_BYTES <= offset < FROM_THE_START:
                position = file.tell()  # the caller may move it meanwhile
                yield transcript.piece(piece_start := offset)
                file.seek(position)
        yield transcript.piece(offset)


def _read_turns(transcript: Transcript, file: BinaryIO, path: str, offset: int) -> Iterator[int]:
    """Yields each offset from which a later read could go on."""
    require_plain_text(file)
    _describe(transcript, path)
    state, time, lines = transcript.state, "", list[str]()
    stray: int | None = None  # the first line of text that belongs to no record
    is_closed, is_after_blank, has_open_line, is_resumed = True, False, False, offset > 0

    def flush() -> None:
        skipped = None if time else stray
        if lines:
            end, first_line = layout.debris_start(lines), state.newlines + has_open_line - len(lines) + 1
            _add(transcript, layout.parse_turn(time, lines[:end]))
            skipped = first_line + end if end < len(lines) else None
        if skipped:
            transcript.line = skipped
            transcript.report("text that is in no record was skipped; a record opens with a line that holds its time")

    for raw, end, has_newline in read_lines(file, offset):
        if raw is None:
            transcript.line = state.newlines + 1
            transcript.report(f"the line is over {MAX_LINE_BYTES >> 20} MB and was skipped")
        line = str(raw or b"", "utf-8", "replace").removeprefix("\ufeff").removesuffix("\r")
        # In a record without prefixes, the line after the time is the prompt, whatever it looks like.
        if (opening := layout.TIME_LINE.fullmatch(line)) and (lines or is_after_blank or not time):
            flush()
            yield offset
            time, lines, transcript.line = opening[1], [], state.newlines + 1
        elif line.strip() == layout.MARKER and not time:
            stray = None  # what stands above it is the setting, however damaged
        elif time:
            lines += [line] if lines or line.strip() else []
        elif line.strip() and not line.lstrip().startswith(("#", "global_memory")):
            stray = stray or state.newlines + 1
        is_closed = has_newline and not (time and (line.strip() or not lines))
        offset, is_after_blank, has_open_line = end, not line.strip(), not has_newline
        state.newlines += has_newline
    flush()
    # A record without its closing blank line may yet grow, and so is read again. So is one that turned out to go on.
    yield offset if is_closed and not (is_resumed and stray) else FROM_THE_START


def _describe(transcript: Transcript, path: str) -> None:
    session, (folder, name) = transcript.session, os.path.split(path)
    transcript.state.fork_points = [_COMMON_FORK_POINT]
    digest = xxh3_64_hexdigest(os.fsencode(path))[:8]
    if name == layout.PROJECT_FILE:
        project = os.path.basename(folder)
        session.id, session.title, session.cwd = f"{project}-{digest}", f"Recorded in {project}", folder
    else:
        session.id, session.title = f"global-{digest}", "Recorded in all projects"


def _add(transcript: Transcript, turn: layout.Turn) -> None:
    # Equal turns within one second are distinct, and each has its own copy in the global file.
    recent, digest = transcript.session.notes, xxh3_64_hexdigest("\0".join(turn).encode())
    recent[digest] = recent.pop(digest, 0) + 1
    if len(recent) > _REMEMBERED_TURNS:
        del recent[next(iter(recent))]
    transcript.begin(turn.time, f"{digest}/{recent[digest]}")
    if not transcript.session.cwd and (time := transcript.note_time(turn.time if turn.time.isdigit() else None)):
        # A shared hit goes to the older conversation, which should be the one that names the project.
        transcript.note_time(time + 1)
    transcript.prompt(turn.prompt)
    if turn.operations not in ("", layout.NO_OPERATIONS):
        call = ToolCall("file_operations", Action.OTHER, tuple(_FILE_OPERATION.findall(turn.operations)))
        transcript.call("", call.name, turn.operations, call)
    transcript.reply(turn.reply)
    if turn.model not in ("", layout.NO_MODEL):
        transcript.session.model = turn.model
