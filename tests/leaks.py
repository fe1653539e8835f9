"""Looks for a word in chatvault's own files, however it is stored there."""

from contextlib import suppress

import zstandard

from chatvault.index.blocks import BlockReader
from chatvault.index.keys import Wanted
from chatvault.index.segment import Segment
from chatvault.index.snapshot import Snapshot


def files_with(word, home):
    """The files of vault and cache that have the word in their name, their bytes, or anything that decompresses."""
    wanted = word.encode().lower()
    folders = [folder for folder in home.iterdir() if folder.name != ".claude"]
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return sorted(path for path in paths if any(wanted in data.lower() for data in _contents(path, home, wanted)))


def _contents(path, home, wanted):
    yield str(path.relative_to(home)).encode()
    try:
        yield (data := path.read_bytes())
    except FileNotFoundError:  # a running vault merged it away
        return
    frames, start = [], -1
    while (start := data.find(zstandard.FRAME_HEADER, start + 1)) >= 0:
        with suppress(zstandard.ZstdError):
            frames.append(zstandard.ZstdDecompressor().decompressobj().decompress(memoryview(data)[start:]))
    yield b"".join(frames)
    if path.suffix == ".segment":
        segment = Segment(path.name, data)
        for name in ("text", "details", "entries", "items"):  # these may need a dictionary
            blocks, count = BlockReader.open(segment.columns, name), len(segment.columns[f"{name}.records"]) - 1
            yield b"".join(map(blocks.read, range(count)))
        if len(Snapshot([segment]).reader.find("words", Wanted([wanted])).rows):
            yield wanted
