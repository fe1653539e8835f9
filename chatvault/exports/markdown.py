"""A conversation as Markdown. Its text is fenced or escaped, so none of it can pose as a heading, a message or HTML."""

import re
from collections.abc import Callable

from chatvault.store.weaving import Fields

_SPECIAL = re.compile(r"[\\`*_\[\]<>&#|~!$]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FACTS = {"id": "Id", "platform": "Platform", "project": "Project", "createdAt": "Created", "updatedAt": "Updated"}


def to_markdown(fields: Fields, link: Callable[[Fields], str] | None = None) -> str:
    """`link` gives the address of an image that has bytes. Without it, images are only named."""
    blocks = [
        f"# {_inline(fields.get('localTitle') or fields['title']) or '(untitled)'}",
        "\n".join(f"- {label}: {_inline(fields[name])}" for name, label in _FACTS.items() if fields.get(name)),
    ]
    for message in fields["messages"]:
        details = (message.get(name) for name in ("role", "tool", "outcome", "createdAt"))
        blocks.append("## " + " · ".join(_inline(detail) for detail in details if detail))
        if body := message["text"] or message.get("formattedText"):
            blocks.append(_fenced(str(body)))
        for image in images if isinstance(images := message.get("images"), list) else ():
            label = f"Image: {_inline(image['mime'])}"
            blocks.append(f"![{label}]({link(image)})" if link and image.get("dataBase64") else f"({label})")
    return "\n\n".join(blocks) + "\n"


def _visible(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def _inline(value: object) -> str:
    return _SPECIAL.sub(r"\\\g<0>", _visible(" ".join(str(value).split())))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}text\n{_visible(text).rstrip()}\n{fence}"
