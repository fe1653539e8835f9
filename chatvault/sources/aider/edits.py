"""Finds the edits in a reply: SEARCH/REPLACE blocks, unified diffs and whole files."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPENING_FENCE = re.compile(r"`{3,}(?=[^`]*$)")
_SEARCH = re.compile(r"^<{5,9} SEARCH *\n", re.MULTILINE)
_DIVIDER = re.compile(r"^={5,9} *\n", re.MULTILINE)
_REPLACE = re.compile(r"^>{5,9} REPLACE *$", re.MULTILINE)
_DIFF = re.compile(r"--- [^\n]+\n\+\+\+ (?:b/)?([^\t\n]+)")


class Edit(NamedTuple):
    path: str
    old: str | None  # None for a diff or a whole file; empty where a file is created
    new: str


class Passage(NamedTuple):
    """Prose, or a fenced block with the line that names its file."""

    text: str
    edits: list[Edit]


def split_reply(reply: str) -> Iterator[Passage]:
    """The whole reply in order. Prose has no edits."""
    lines, done, place, path = reply.split("\n"), 0, 0, ""
    while place < len(lines):
        if not (fence := _OPENING_FENCE.match(lines[place])):
            place += 1
            continue
        end = _closing(lines, place + 1, fence[0])
        label = _file_name(lines[place - 1]) if place > done else ""
        edits = _edits("\n".join(lines[place + 1 : end]) + "\n", label, path)
        if edits:
            path = edits[0].path
            start = place - 1 if label == path else place
            yield Passage("\n".join(lines[done:start]), [])
            yield Passage("\n".join(lines[start : end + 1]), edits)
            done = end + 1
        place = end + 1
    yield Passage("\n".join(lines[done:]), [])


def _closing(lines: list[str], start: int, fence: str) -> int:
    in_block = False
    for place in range(start, len(lines)):
        line = lines[place]
        in_block = line.startswith("<<<<<") or (in_block and not line.startswith(">>>>>"))
        if not in_block and line.rstrip() == fence:
            return place
    return len(lines)


def _edits(body: str, label: str, last_path: str) -> list[Edit]:
    lead, *blocks = _SEARCH.split(body)
    if not blocks:
        path = diff[1].strip() if (diff := _DIFF.match(body)) else label
        return [Edit(path, None, body)] if path else []
    edits, path = [], label or last_path
    for block in blocks:
        divider = _DIVIDER.search(block)
        end = _REPLACE.search(block, divider.end()) if divider else None
        # Between blocks stands at most the next one's file. Anything else stays in the reply, and so is not lost.
        if not divider or not end or (lead.strip() and not _file_name(lead)):
            return []
        path = _file_name(lead) or path
        edits.append(Edit(path, block[: divider.start()], block[divider.end() : end.start()]))
        lead = block[end.end() :]
    return edits if all(edit.path for edit in edits) and not lead.strip() else []


def _file_name(line: str) -> str:
    name = line.strip().lstrip("#").strip().rstrip(":").strip("`*")
    is_sentence = " " in name and not re.search(r"\.\w{1,9}$", name)
    return "" if is_sentence or "\n" in name or len(name) > 250 else name
