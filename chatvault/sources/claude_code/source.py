"""Finds Claude Code's logs and plans. The reader is imported late, since a search of a fresh index needs none."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from chatvault.model import Image
from chatvault.sources.base import Listing, Piece, Resume, Source, walk
from chatvault.sources.claude_code.layout import OUTPUT_FOLDER
from chatvault.sources.claude_code.plans import find_plans, is_plan, read_plan
from chatvault.sources.claude_code.state import PLATFORM


class ClaudeCodeSource(Source):
    name = PLATFORM
    appends = True
    text_share = 0.3

    def find(self) -> Listing:
        listing = find_plans(self.root)
        for folder in ("projects", "conversations"):
            found = walk(os.path.join(self.root, folder), _is_log, lambda name: name != OUTPUT_FOLDER)
            listing.files.update(found.files)
            listing.failures.update(found.failures)
        return listing

    def read(self, file: BinaryIO, path: str, resume: Resume | None) -> Iterator[Piece]:
        from chatvault.sources.claude_code.reading import read_log

        if is_plan(os.path.basename(path)):
            yield read_plan(file, path)
        else:
            yield from read_log(self.root, file, path, resume)

    def image_bytes(self, path: str, image: Image) -> bytes:
        from chatvault.sources.claude_code.reading import read_image

        return read_image(path, image)


def _is_log(name: str) -> bool:
    return name[-6:].lower() == ".jsonl" and not name.startswith("._")
