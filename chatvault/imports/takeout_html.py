"""Turns the HTML form of Takeout's activity log into the records of its JSON form."""

import re
from collections.abc import Iterable, Iterator

from chatvault.errors import Unreadable
from chatvault.imports.values import Json

CARD = b'<div class="outer-cell'
MAX_CARD_BYTES = 16 << 20
_BLOCKS = ("p", "div", "ul", "ol", "pre", "table", "blockquote", "h1", "h2", "h3", "h4", "hr")
_DATE_LINE = re.compile(
    r"(?P<day>.{0,20}\d{4}.{0,12}?),?\s(?P<hour>\d\d?):(?P<rest>\d\d:\d\d)\s?(?P<half>[AP]M)?\s?(?P<zone>\S{0,10})",
    re.I,
)
_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_DAYS = (
    re.compile(r"(?P<month>[a-z]{3,})\.? (?P<day>\d\d?), (?P<year>\d{4})"),
    re.compile(r"(?P<day>\d\d?)\.? (?P<month>[a-z]{3,})\.? (?P<year>\d{4})"),
    re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})"),
    re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"),
)
_OFFSET = re.compile(r"(?:GMT|UTC)(?:([+-])(\d\d?)(?::?(\d\d))?)?")
# CST and BST are read as in the US and Britain. IST has no such usual reading, and is reported.
_ZONE_HOURS = {
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "HST": -10,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}


def split_cards(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest, has_begun = b"", False
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(CARD)
        for card in whole:
            if has_begun:
                yield CARD + card
            has_begun = True
        if len(rest) > MAX_CARD_BYTES:
            raise Unreadable(f"an entry is over the limit of {MAX_CARD_BYTES >> 20} MB; what follows it was not read")
    if has_begun:
        yield CARD + rest
        if b"</html>" not in rest.lower():
            raise Unreadable("the page breaks off, so entries may be missing")


def record_of(card: str) -> Json:
    from bs4 import BeautifulSoup, Tag

    page = BeautifulSoup(card, "html.parser")
    header, cell = page.select_one(".header-cell"), page.select_one(".content-cell")
    if header is None or cell is None:
        return {}
    lines: list[str] = [""]
    files = [image.get("src") for image in page.select(".content-cell > img")]
    children, dated = list(cell.children), None
    for place, child in enumerate(children):
        if not isinstance(child, Tag):
            lines[-1] += child.get_text()
        elif child.name in _BLOCKS:
            break
        elif child.name == "br":
            # The last one counts, since a prompt can quote a date.
            if len(lines) > 1 and _DATE_LINE.fullmatch(lines[-1].strip()):
                dated = len(lines) - 1, place + 1
            lines.append("")
        else:
            lines[-1] += child.get_text()
            if child.name == "a" and "://" not in str(child.get("href", "://")):
                files.append(child.get("href"))
    else:
        place = len(children)
    line, start = dated or (len(lines), place)
    answer = "".join(
        child.decode() if isinstance(child, Tag) else _escaped(child.get_text()) for child in children[start:]
    )
    return {
        "header": header.get_text(),
        "title": "\n".join(lines[:line]).strip(),
        "time": _iso(lines[line].strip()) if dated else None,
        "safeHtmlItem": [{"html": answer}] if answer.replace("<br/>", "").strip() else [],
        "attachedFiles": files,
        "details": [link.get("href") for link in page.select(".mdl-typography--caption a")],
    }


def _escaped(words: str) -> str:
    return words.replace("&", "&amp;").replace("<", "&lt;")


def _iso(written: str) -> str:
    """The text as it came if its language or zone is unknown, so that it is reported and not guessed."""
    line = _DATE_LINE.fullmatch(written)
    day = line and next(filter(None, (form.fullmatch(" ".join(line["day"].lower().split())) for form in _DAYS)), None)
    if not line or not day:
        return written
    month = next((str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(day["month"])), day["month"])
    if not month.isdigit():
        return written
    if offset := _OFFSET.fullmatch(line["zone"]):
        zone = f"{offset[1] or '+'}{offset[2] or 0:0>2}:{offset[3] or '00'}"
    elif line["zone"] in _ZONE_HOURS:
        zone = f"{_ZONE_HOURS[line['zone']]:+03}:00"
    else:
        return written
    hour = int(line["hour"]) % 12 + 12 * (line["half"].upper() == "PM") if line["half"] else int(line["hour"])
    return f"{day['year']}-{month:0>2}-{day['day']:0>2}T{hour:02}:{line['rest']}{zone}"
