"""Takes apart the tags in a message's text: older tool calls, the person's words, and what the client injects."""

import re
from collections.abc import Iterator

from chatvault.sources.cline.tools import ALL_TOOLS
from chatvault.sources.fields import Fields

PROMPT_TAGS = frozenset({"task", "feedback", "answer", "user_message", "user_input"})
ENVIRONMENT = "environment_details"

# A call begins a line, unlike a mention of a tool in a sentence.
_CALL = re.compile(rf"(?:^[ \t]*|(?<=[>.:]))<({'|'.join(sorted({'thinking', *ALL_TOOLS}))})>", re.MULTILINE)
_USER_TAG = re.compile(rf"<({'|'.join(sorted({ENVIRONMENT, *PROMPT_TAGS}))})(?: [^<>\n]{{0,200}})?>")
_ARGUMENT = re.compile(r"<(\w{1,40})>")
# These hold whole files, which may hold the closing tag too.
_GREEDY = frozenset({"content", "diff", "task", "user_input", "user_message", "feedback"})


def assistant_sections(text: str) -> Iterator[tuple[str, str]]:
    """The tag and the inside of each element, and the text between them with an empty tag."""
    return _sections(text, _CALL)


def user_sections(text: str) -> Iterator[tuple[str, str]]:
    return _sections(text, _USER_TAG)


def arguments_in(call: str) -> Fields:
    values: dict[str, list[str]] = {}
    for tag, value in _sections(call, _ARGUMENT):
        values.setdefault(tag, []).append(value)
    return {tag: "\n".join(found) for tag, found in values.items()}


def _sections(text: str, opening: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    position = 0
    while found := opening.search(text, position):
        if before := text[position : found.start()].strip():
            yield "", before
        closing = f"</{found[1]}>"
        end = (text.rfind if found[1] in _GREEDY else text.find)(closing, found.end())
        # A reply that was cut off leaves its last element open.
        end = len(text) if end < 0 else end
        yield found[1], text[found.end() : end].strip()
        position = end + len(closing)
    if rest := text[position:].strip():
        yield "", rest
