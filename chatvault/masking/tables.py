"""Values under a telltale name: a table's column, a YAML list or block, and the last field of a `.pgpass` line."""

import re

from chatvault.masking.looks import Look, is_random, look_of
from chatvault.masking.names import Holds
from chatvault.masking.patterns import pattern
from chatvault.masking.scan import GUTTER, JUDGED, Scan
from chatvault.masking.values import Value, is_literal, mask_value

_GUTTER = pattern(rb"[ ]{0,7}\d{1,7}(?:\xe2\x86\x92|\t(?=\D))|(?:[\w./-]{1,60}[:-])?\d{1,7}[:-](?=\D)|[+]|")
_SEPARATORS = [pattern(own) for own in (rb"\||\xe2\x94[\x82\x83]", rb"\t", rb",", rb";", rb"(?<=\S)  +")]
_HEADING = pattern(rb"""[\s"*`]*+(?:[\w\x80-\xff#()/.-]++ ?){0,4}[\s"*`]*+""")
_NO_HEADING = pattern(rb"""[^\s"*`\w\x80-\xff#()/.|,;:+-]| [a-z]++ [a-z]++ [a-z]++ [a-z]++ [a-z]""")  # quick to see
_RULE = pattern(rb"(?:[-+=|: \t\r]|\xe2[\x94\x95].)*")
_PADDING = b" \t\r\"'`"
_BLOCK = pattern(rb"""["']?:[ ]*(?P<scalar>[|>][-+]?)?[ ]*\r?\n""")
_LINE = pattern(
    rb"""(?:(?!- )%b(?=[ -]))?(?P<indent>[ ]*)(?P<dash>-[ ]+)?["']?(?P<item>[^\r\n]*?)["']?[ ]*\r?$""" % GUTTER
)
_AFTER_PORT = pattern(rb"(:[\w*.-]{1,64})?:[\w*.@-]{1,64}:(\S{3,100}?)(?=[\"']?(?:\s|\\n|$))")
_POSTGRES = (b"5432", b"5433", b"5439", b"6432", b"6543")


def under_heading(scan: Scan, at: int, kind: Holds) -> None:
    data = scan.data
    start, end = scan.line_start(at), scan.line_end(at)
    if data[end : end + 1] != b"\n" or _NO_HEADING.search(data, start, end):
        return
    for separator in _SEPARATORS:
        cells = _cells(scan, separator, start, end)
        if len(cells) > 1 and all(_HEADING.fullmatch(data, *cell) for cell in cells):
            break
    else:
        return
    column = next((place for place, (_, last) in enumerate(cells) if at < last), 0)
    # A heading may hold separators of the rows' own, or be a row itself, so plain words count only under a rule.
    is_certain = separator is not _SEPARATORS[-1] and b" " not in data[start:end]
    while data[end : end + 1] == b"\n" and (end, column) not in scan.walked:
        scan.walked.add((end, column))
        start, end = end + 1, scan.line_end(end + 1)
        row = _cells(scan, separator, start, end)
        if end - start > 3 and _RULE.fullmatch(data, row[0][0], end):
            is_certain = True
        elif len(row) != len(cells):
            return
        else:
            first, last = row[column]
            cell = data[first:last]
            text = cell.strip(_PADDING)
            first += len(cell) - len(cell.lstrip(_PADDING))
            look = look_of(text)
            is_word = is_certain and len(text) >= 4 and (text.isdigit() or not text.istitle()) and text.isascii()
            is_secret = (look or is_word) if kind is Holds.PASSWORD else look >= Look.HASH
            if is_secret and b" " not in text and (kind is not Holds.PERHAPS or look > Look.HASH):
                _mask(scan, first, text)


def in_block(scan: Scan, name_start: int, name_end: int, are_passwords: bool) -> None:
    """The values in a YAML list or block. Passwords may be any words."""
    data = scan.data
    block = _BLOCK.match(data, name_end)
    own = block and _LINE.match(data, scan.line_start(name_start), block.end() - 1)
    if not block or not own:
        return
    start = block.end()
    while start < len(data) and (line := _LINE.match(data, start, end := scan.line_end(start))):
        depth = len(line["indent"]) - len(own["indent"])
        if block["scalar"]:
            if depth <= 0 or b": " in line["item"]:
                return
        elif depth < 0 or not line["dash"] or b" " in line["item"] or b"pass" in line["item"].lower():
            return
        if start in scan.walked:
            return
        scan.walked.add(start)
        if are_passwords or (len(line["item"]) >= 16 and line["item"].isascii() and _is_drawn(line["item"], block)):
            _mask(scan, line.start("item"), line["item"])
        start = end + 1


def _is_drawn(item: bytes, block: re.Match[bytes]) -> bool:
    return b" " not in item and (is_random(item) if block["scalar"] else look_of(item[:JUDGED]) >= Look.HASH)


def after_port(scan: Scan, at: int) -> None:
    """In `host:port:user:password`, with a database before the user for PostgreSQL."""
    line = _AFTER_PORT.match(scan.data, at + 4)
    if line and not line[2].isdigit() and (look_of(line[2]) or (line[1] and scan.data.startswith(_POSTGRES, at))):
        _mask(scan, line.start(2), line[2])


def _cells(scan: Scan, separator: re.Pattern[bytes], start: int, end: int) -> list[tuple[int, int]]:
    gutter = _GUTTER.match(scan.data, start, end)
    edges = [gutter.end() if gutter else start]
    for found in separator.finditer(scan.data, edges[0], end):
        edges += found.span()
    return list(zip(edges[::2], [*edges[1::2], end], strict=True))


def _mask(scan: Scan, start: int, text: bytes) -> None:
    if len(text) >= 3 and is_literal(text):
        mask_value(scan, Value(start, start + len(text), text, False, False))
