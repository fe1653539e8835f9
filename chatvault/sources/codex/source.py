"""Finds Codex's rollouts, wherever archiving, compression and reverts have put them."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, cast

from chatvault.errors import Unreadable
from chatvault.sources.base import Listing, Piece, Resume, Stat, walk
from chatvault.sources.codex.records import add_record
from chatvault.sources.codex.tools import TOOLS
from chatvault.sources.families import FamilySource, SideFiles
from chatvault.sources.fields import Fields, name_of
from chatvault.sources.json_lines import PIECE_BYTES, LogSource, decode_line, records_in
from chatvault.sources.transcripts import Transcript

_PACKED = ".zst"
_MAX_RATIO = 1000
_ALWAYS_UNPACKED_BYTES = 16 << 20
_NAME = re.compile(r"rollout-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-)?([^_]*)(_.*)?\.jsonl(?:\.zst)?", re.DOTALL)


class CodexSource(FamilySource, LogSource):
    name = "codex"
    tools = TOOLS
    resume_with = "codex resume"

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._indexes = SideFiles(_titles_in)
        self._index_path = os.path.join(root, "session_index.jsonl")

    def files(self) -> Listing:
        listing = Listing()
        for folder in ("sessions", "archived_sessions"):
            listing.include(
                walk(os.path.join(self.root, folder), lambda name: bool(_NAME.fullmatch(name)), lambda _: True)
            )
        return listing

    def families(self, files: dict[str, Stat]) -> list[list[str]]:
        threads: dict[str, list[str]] = {}
        for path in files:
            threads.setdefault(_thread_of(path), []).append(path)
        for paths in threads.values():
            if len(paths) > 1:
                paths.sort(key=lambda path: (_rollout_of(path), not path.endswith(_PACKED), files[path].st_size, path))
        return list(threads.values())

    def side_note(self, path: str) -> str:
        return self._indexes[self._index_path].get(_thread_of(path), "")

    def add(self, transcript: Transcript, record: Fields) -> None:
        add_record(transcript, record)

    def describe(self, transcript: Transcript, path: str) -> None:
        session = transcript.session
        session.id = session.id or _thread_of(path)
        session.title = self.side_note(path) or session.title

    def _pieces(self, transcript: Transcript, file: BinaryIO, path: str, resume: Resume | None) -> Iterator[Piece]:
        if not resume:
            earlier = self.earlier(path)
            # Of the copies of one rollout, the last is the plain and longest one.
            rollouts = {_rollout_of(other): other for other in (*earlier, path)}
            for other in list(rollouts.values())[:-1]:
                with transcript.reading(other), self.open(other) as opened:
                    yield from self._whole(transcript, opened, other)
        if path.endswith(_PACKED):
            yield from self._whole(transcript, file, path)
            yield transcript.piece()
        else:
            yield from super()._pieces(transcript, file, path, resume)

    def _whole(self, transcript: Transcript, file: BinaryIO, path: str) -> Iterator[Piece]:
        """Pieces of a file in which no later read can go on."""
        if path.endswith(_PACKED):
            file = cast(BinaryIO, _Unpacked(file, transcript))
        piece_start = 0
        for record in records_in(file, transcript):
            add_record(transcript, record)
            if file.tell() - piece_start >= PIECE_BYTES:
                piece_start = file.tell()
                self.describe(transcript, path)
                yield transcript.piece()
        self.describe(transcript, path)


class _Unpacked:
    """As much of a file as reading lines takes, over Zstandard frames. Damage ends it, and is reported."""

    _STEP_BYTES = 1 << 10  # which unpack to 32 MB at most

    def __init__(self, packed: BinaryIO, transcript: Transcript) -> None:
        self._packed, self._transcript = packed, transcript
        self.seek(0)

    def seek(self, _start: int) -> None:
        self._chunks, self._position = self._unpack(), 0

    def tell(self) -> int:
        return self._position

    def read(self, _size: int) -> bytes:
        chunk = next(self._chunks, b"")
        self._position += len(chunk)
        return chunk

    def _unpack(self) -> Iterator[bytes]:
        import zstandard

        self._packed.seek(0)
        frame, rest = None, b""
        try:
            while packed := rest or self._packed.read(self._STEP_BYTES):
                frame = frame or zstandard.ZstdDecompressor().decompressobj()
                if chunk := frame.decompress(packed):
                    yield chunk
                if self._position > max(_MAX_RATIO * self._packed.tell(), _ALWAYS_UNPACKED_BYTES):
                    raise zstandard.ZstdError(f"it unpacks to over {_MAX_RATIO} times its size")
                frame, rest = (None, frame.unused_data) if frame.eof else (frame, b"")
            fault = "it is cut short" if frame else None
        except zstandard.ZstdError as error:
            fault = f"it is damaged ({error})"
        if fault and not self._position and not self._transcript.state.message_count:
            raise Unreadable(f"the file cannot be unpacked: {fault}")
        if fault:
            self._transcript.report(f"the rest of the file cannot be unpacked: {fault}")


def _thread_of(path: str) -> str:
    name = os.path.basename(path)
    return parts[1] if (parts := _NAME.fullmatch(name)) else name.partition(".")[0]


def _rollout_of(path: str) -> tuple[bool, str]:
    """Sorts a thread's first rollout before those that reverts added, and those by time."""
    name = os.path.basename(path).removesuffix(_PACKED)
    return "_" in name, name


def _titles_in(index: bytes) -> dict[str, str]:
    records = (record for line in index.splitlines() for record in decode_line(line)[0])
    return {name_of(record.get("id")): name_of(record.get("thread_name")) for record in records}
