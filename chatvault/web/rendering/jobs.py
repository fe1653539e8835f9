"""Decides how a message is shown."""

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from chatvault.model import Action

if TYPE_CHECKING:
    from chatvault.tools.page.messages import PageMessage

_PROSE = ("prompt", "reply", "thinking", "summary")
_PATCH = re.compile(r"^(?:diff --git |@@ -\d+|\*\*\* Begin Patch|(?:<{7}|-{7}) SEARCH)", re.MULTILINE)


class Job(NamedTuple):
    form: Literal["markdown", "code", "patch", "edit"]
    text: str
    other: str = ""  # of code, a file name that tells its language; of an edit, the new text


def job_for(message: "PageMessage") -> Job | None:
    """None for plain text."""
    part = message.part
    if part is None or not part.text:
        return None
    if part.edit:
        return Job("edit", *part.edit)
    if message.kind in _PROSE:
        # A later part may begin inside a code block, which would turn all of it inside out.
        return None if part.start else Job("markdown", part.text)
    if message.action is not Action.CREATE and _PATCH.search(part.text):
        return Job("patch", part.text)
    if message.action is Action.RUN:
        return Job("code", part.text, "command.sh")
    if message.action in (Action.CREATE, Action.EDIT) and message.path:
        return Job("code", part.text.removeprefix(f"{message.path}\n"), message.path)
    return None
