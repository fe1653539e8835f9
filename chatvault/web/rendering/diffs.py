"""Edits and patches, line by line, with the words that changed picked out."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from html import escape

_WORD = re.compile(r"\w+|.")
_KINDS = {"+": "added", "-": "removed", " ": "kept", "": "about"}
_COMPARED_CHARACTERS = 600
_LEAST_LIKENESS = 0.5
_HEADER = re.compile(r"diff --git |index \w+\.\.|@@|--- (?:a/|/)|\+\+\+ (?:b/|/)|\*\*\* [A-Z]")
# Aider's and Cline's form of an edit.
_BLOCK = re.compile(r"^(?:<{7}|-{7}) SEARCH\n(.*?)^={7}\n(.*?)^(?:>{7}|\+{7}) REPLACE$\n?", re.MULTILINE | re.DOTALL)


def render_edit(old: str, new: str) -> str:
    return _framed(_compared(old, new))


def render_patch(text: str) -> str:
    pieces = _BLOCK.split(text)
    if len(pieces) == 1:
        return _framed(map(_patch_line, text.splitlines()))
    lines: list[str] = []
    for at in range(0, len(pieces), 3):
        lines += (_line("", escape(line)) for line in pieces[at].splitlines())
        if at + 2 < len(pieces):
            lines += _compared(pieces[at + 1], pieces[at + 2])
    return _framed(lines)


def _patch_line(line: str) -> str:
    sign = line[:1] if line[:1] in _KINDS and not _HEADER.match(line) else ""
    return _line(sign, escape(line.removeprefix(sign)))


def _framed(lines: Iterable[str]) -> str:
    return f'<pre class="diff"><code>{"".join(lines)}</code></pre>'


def _line(sign: str, html: str) -> str:
    return f'<span class="{_KINDS[sign]}">{sign and f"<i>{sign}</i>"}{html}\n</span>'


def _compared(old: str, new: str) -> Iterator[str]:
    before, after = old.splitlines(), new.splitlines()
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        removed, added = before[old_start:old_end], after[new_start:new_end]
        if change == "equal":
            yield from (_line(" ", escape(line)) for line in removed)
            continue
        pairs = [_with_changed_words(*pair) for pair in zip(removed, added, strict=False)]
        for side, (sign, lines) in enumerate((("-", removed), ("+", added))):
            shown = [*(pair[side] for pair in pairs), *map(escape, lines[len(pairs) :])]
            yield from (_line(sign, html) for html in shown)


def _with_changed_words(old: str, new: str) -> tuple[str, str]:
    if max(len(old), len(new)) > _COMPARED_CHARACTERS:
        return escape(old), escape(new)
    before, after = _WORD.findall(old), _WORD.findall(new)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    if matcher.ratio() < _LEAST_LIKENESS:
        return escape(old), escape(new)
    old_html = new_html = ""
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = escape("".join(before[old_start:old_end])), escape("".join(after[new_start:new_end]))
        old_html += f"<del>{removed}</del>" if removed and change != "equal" else removed
        new_html += f"<ins>{added}</ins>" if added and change != "equal" else added
    return old_html, new_html
