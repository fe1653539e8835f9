"""Tells who wrote each line of a session. Replies are not escaped, so their headings and quotations look like markers.

aider ends its own lines, and a prompt's, with two spaces. Where an editor has trimmed those, position has to tell.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby

from chatvault.sources.text import strip_ansi

_MARKED = re.compile(r"^(?:>|####)(?:\s|$)")
_REPORT = re.compile(r"> (?:Tokens: \S+ sent|Applied edit to |Commit [0-9a-f]{7}|\^C |litellm\.\w+:)")
_FENCE = re.compile(r"\s*(`{3,})(.*)")
_COMMAND_WITHOUT_REPLY = re.compile(r"#### (?:!|/(?!ask |code |architect |help |context ))")


class Speaker(Enum):
    PERSON = auto()
    AIDER = auto()
    MODEL = auto()


def speeches(text: str) -> Iterator[tuple[Speaker, str]]:
    """Each prompt, reply and run of aider's own lines, without their markers."""
    for speaker, lines in groupby(
        _attributed(strip_ansi(text).replace("\r\n", "\n").split("\n")), lambda line: line[0]
    ):
        if speaker:
            yield speaker, "\n".join(line for _, line in lines).strip("\n")


def _attributed(lines: list[str]) -> Iterator[tuple[Speaker | None, str]]:
    is_trimmed = not next((line for line in lines if _MARKED.match(line)), "").endswith("  ")
    speaker, previous, fence = Speaker.AIDER, "", ""
    follows_blank = True
    for line in lines:
        if not line.strip():
            follows_blank = True
            yield speaker if speaker is Speaker.MODEL else None, line
            continue
        if not _MARKED.match(line):
            # Of a report with several lines, only the first has the marker and only the last has the spaces.
            goes_on = speaker is Speaker.AIDER and not (follows_blank or is_trimmed or previous.endswith("  "))
            is_marker, speaker = False, Speaker.AIDER if goes_on else Speaker.MODEL
        else:
            if line.endswith("  ") and not is_trimmed:
                is_marker = not fence or bool(_REPORT.match(line))
            elif speaker is Speaker.MODEL:
                is_marker = is_trimmed and bool(_REPORT.match(line))
            elif line.startswith(">"):
                is_marker = not (follows_blank and previous) or bool(_REPORT.match(line))
            else:
                awaits_reply = speaker is Speaker.PERSON and not _COMMAND_WITHOUT_REPLY.match(previous)
                is_marker = is_trimmed and not (follows_blank and awaits_reply)
            speaker = Speaker.MODEL if not is_marker else Speaker.AIDER if line[0] == ">" else Speaker.PERSON
        fence = _fence_after(line, fence) if speaker is Speaker.MODEL else ""
        previous, follows_blank = line, False
        yield speaker, _MARKED.sub("", line, 1).rstrip(" ") if is_marker else line


def _fence_after(line: str, fence: str) -> str:
    if not (found := _FENCE.match(line)) or "`" in found[2]:
        return fence
    if not fence:
        return found[1]
    return "" if len(found[1]) >= len(fence) and not found[2].strip() else fence
