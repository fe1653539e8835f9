"""Reads one of Claude Code's logs, piece by piece."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from msgspec import msgpack
from xxhash import xxh32_intdigest

from chatvault.errors import Unreadable
from chatvault.model import Image
from chatvault.sources.base import Piece, Resume
from chatvault.sources.claude_code.layout import Place
from chatvault.sources.claude_code.records import decode_record, images_in
from chatvault.sources.claude_code.salvage import salvage
from chatvault.sources.claude_code.state import State, to_conversation
from chatvault.sources.claude_code.transcript import Transcript
from chatvault.sources.lines import MAX_LINE_BYTES, read_lines
from chatvault.sources.loose_json import DECODE_ERRORS, encoding_of
from chatvault.sources.text import SUMMARY_CHARS, opening
from chatvault.sources.timestamps import modified_at

PIECE_BYTES = 4 << 20
_decode_state = msgpack.Decoder(State).decode


def read_log(place: Place, file: BinaryIO, resume: Resume | None) -> Iterator[Piece]:
    offset = resume.offset if resume else 0
    if not offset:
        _require_utf8(file)
    state = _decode_state(resume.state) if resume and resume.state else State()
    description = opening(place.description(), SUMMARY_CHARS)
    transcript = Transcript(place, state, set(resume.origins) if resume else set())

    def cut_piece(unfinished_line: int | None = None) -> Piece:
        parent = place.parent_session(state.session_id)
        messages, problems = transcript.messages, transcript.problems
        state.recap.absorb(messages, state.message_count - len(messages), state.cwd)
        conversation = to_conversation(state, place.stem, parent, description, modified_at(file))
        transcript.messages, transcript.problems, transcript.outside_chars = [], [], 0
        return Piece(messages, conversation, offset, msgpack.encode(state), problems, unfinished_line)

    piece_start = offset
    for line, end, has_newline in read_lines(file, offset):
        if not _read_line(transcript, line, offset, has_newline):
            yield cut_piece(unfinished_line=state.newlines + 1)
            return
        offset = end
        state.newlines += has_newline
        if offset - piece_start + transcript.outside_chars >= PIECE_BYTES:
            del line  # it may be huge, and the caller has work to do before it asks for more
            # The caller may move the file's position meanwhile.
            position = file.tell()
            yield cut_piece()
            file.seek(position)
            piece_start = offset
    yield cut_piece()


def read_image(open_log: Callable[[], BinaryIO], image: Image) -> bytes:
    if image.size is None:
        raise Unreadable("the transcript does not hold this image's bytes")
    offset, digest = image.locator
    try:
        with open_log() as file:
            line, _, _ = next(read_lines(file, offset), (None, 0, False))
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None
    for record in salvage(line)[0] if line else ():
        content = record.message.content if record.message else record.attachment.prompt if record.attachment else ""
        for source in images_in(content):
            with suppress(ValueError):  # a damaged image is not the one that was listed
                if len(data := source.decode()) == image.size and xxh32_intdigest(data) == digest:
                    return data
    raise Unreadable("the transcript has changed and no longer holds this image")


def _require_utf8(file: BinaryIO) -> None:
    file.seek(0)
    encoding = encoding_of(file.read(8))
    if not encoding.startswith("utf-8"):
        raise Unreadable(f"the log is in {encoding[:6].upper()}, but Claude Code writes UTF-8; convert it back")


def _read_line(transcript: Transcript, line: memoryview | None, offset: int, has_newline: bool) -> bool:
    """False if the line is left for later, because its writer may not have finished it."""
    if line is None:
        if has_newline:
            transcript.report(f"the line is over {MAX_LINE_BYTES >> 20} MB and was skipped")
        return has_newline
    try:
        records = [decode_record(line)]
    except DECODE_ERRORS:
        records = None
    if records is None:
        records, faults, complete = salvage(line)
        if not complete and not has_newline:
            return False
        for fault in faults:
            transcript.report(fault)
    for record in records:
        transcript.add(record, offset)
    return True
