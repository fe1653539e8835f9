"""Values that no name is given to, known by their looks and by what stands around them.

The more a value looks like a secret, the less it takes: a generated one needs nothing, a hash-like one a word such as
`token` nearby, and a word with a number something that takes a password. A label such as `id` or `commit` clears it.
"""

from typing import NamedTuple

from chatvault.masking.looks import Look, has_digit, has_sign, is_random, look_of
from chatvault.masking.names import Holds, is_public, words_in
from chatvault.masking.patterns import pattern
from chatvault.masking.prefixes import token_start
from chatvault.masking.private_keys import has_key_line
from chatvault.masking.scan import GUTTER, JUDGED, Scan
from chatvault.masking.values import Value, is_literal, mask_value

# Besides white space, quotes and brackets, the punctuation of other scripts ends a value.
_CHARACTER = rb"""(?:[^\s"'`<>()\[\]{},;|\\\x00-\x1f\xe2\xe3\xef]|\xe3[\x81-\xbf])"""
_REST = pattern(_CHARACTER + rb"*+")
_ENDS = b""" \t\r\n"'`<>()[]{},;|\\""" + bytes(range(32)) + bytes(range(0x80, 0x100))
_INSIDE = bytes(set(range(256)) - set(_ENDS))
# Only one with a digit, a sign or a capital after its first letter can look like anything.
_CANDIDATE = pattern(
    rb"""(?<![\w\x80-\xff])(?P<quote>["'`])(?P<quoted>(?=[^\s"'`]*?[\d!@#$%%^&*])[^\s"'`\\]{6,%d}+)\\?(?P=quote)"""
    rb"|\\[nrt]|\\u\w{4}|\xe2..|\xe3\x80.|\xef..|(?P<bare>%b{6,}+)|%b++" % (JUDGED, _CHARACTER, _CHARACTER)
)
_TELLING = pattern(rb"[\d!@#$%^&*]|[a-z][A-Z][a-z]?[A-Z]")
# Cheaper still, and passes over the numbers of lines.
_MAY_TELL = pattern(
    rb"[\dA-Z](?:(?<=[A-Za-z\x80-\xff!@#$%^&*]\d)|(?<=[A-Za-z\x80-\xff][-_.]\d)\d|(?<=\d)[A-Za-z!@#$%^&*]"
    rb"|(?<=[a-z][A-Z])[a-z]?[A-Z][A-Za-z]*?[a-z][A-Z]|(?<=[A-Za-z][!@#$%^][A-Z]))"
)
_GLUED_LABEL = pattern(
    rb"(?:\*\*)?(?:[-/$]{0,2}(?:[A-Za-z][a-z]+|[A-Z]{2,}|[\w.-]*[_.-][A-Za-z]+|(?:[A-Z]?[a-z]{2,}+)++|[a-z])\d{0,3}(?:[=:%](?![=:])|:=)"
    rb"|-p|(?:[*\w.-]+:)?[*\d]+:[*\w-]+:[\w-]+:|\*:|[\w.+-]+@[\w.-]+\.[a-z]+:|\d+[:-](?=[A-Za-z_]+=)|[\w./-]+:\d+:|[\x80-\xff]{6,}[=:]?(?=[!-~]+$))"
)
_QUERY = pattern(rb".{0,200}[?&](?=[A-Za-z_]{3,}=[^&]*$)")
_LABEL = pattern(rb"""(?s)[\s"'`\\=:(\[>*|]{0,12}+(?:si |[ ]?>=)?([\w.-]{1,40})""")  # reads backwards
_OWN_PREFIX = pattern(rb"[A-Za-z][a-z]{1,11}[-_]|[A-Z]{1,4}_")
_BEFORE_ITEM = pattern(rb"""%b?(?:[\s"'`\\(\[{*+~,>|-]|\xe2..|\d+[.)] |<\w+>)*+""" % GUTTER)
_AFTER_ITEM = pattern(rb"""(?:\\[rn])?[\\"'`,;)\]} ]*+(?:\r?$|#|//|<|->)""")
_OPENS_BLOCK = pattern(rb"""[^,;]{0,40}?(?:[:=(\[{|>\\\]-]|\xef\xbc\x9a|<<.{3,8})[*"\s]*$""")
_PRINTS = pattern(rb"\W{0,4}(?:cat|type|head|less) [\w~./-]*$")
_NEUTRAL = frozenset(b"value values val default data content text string body s new old current previous send".split())
_GRAMMAR = frozenset(b"for to as on at in of from by the a and or connect login ssid wifi psql mysql".split())
_LINES = 5  # that follow a name, or the last value found after it
_LINES_OF_PROSE = 2  # where the name introduces nothing
_FOLLOWING = {count: pattern(rb"(?:\n.{0,300}+){0,%d}" % count) for count in (_LINES, _LINES_OF_PROSE)}
_LONGEST_ALONE = 130  # longer, with nothing to say what it is, it is encoded data
_ACCEPTED = {
    Holds.PERHAPS: {Look.GENERATED, Look.MIXED},
    Holds.TOKEN: {Look.GENERATED, Look.MIXED, Look.HASH},
    Holds.LOGIN: {Look.GENERATED, Look.MIXED, Look.CHOSEN},
    Holds.PASSWORD: {Look.GENERATED, Look.MIXED, Look.HASH, Look.CHOSEN},
}


class _Candidate(NamedTuple):
    value: Value
    look: Look
    label: bytes


def at_value(scan: Scan, at: int) -> None:
    """A value that nothing but its looks gives away."""
    data = scan.data
    if at < scan.reached.get(at_value, 0):
        return
    before = data[max(0, at - JUDGED) : at]
    start = at - len(before) + len(before.rstrip(_INSIDE))
    start += data[start - 1 : start + 1] in (b"\\n", b"\\t")
    end = scan.reached[at_value] = scan.run_end(_REST, at)
    if data[start - 1 : start + 1] in (b"\\u", b"\\U", b"\\x") or end - start > _LONGEST_ALONE:
        return
    if not (found := _judged(scan, start, end)) or not found.look:
        return
    start, end, text = found.value[:3]
    has_signs = has_sign(text)
    before = data[max(0, start - 24) : max(0, start - 1)].removesuffix(b"b").rstrip()
    is_argument = found.value.quoted and before.endswith((b"(", b","))
    if found.look is Look.CHOSEN:
        # Capitalised, and where a password follows a user's name.
        follows_name = (is_argument and bool(_IN_CALL.search(data, scan.line_start(start), start))) or (
            data[start - 1 : start] == b":" and found.label.isalpha() and data[end : end + 1] in b"\r\n\"'"
        )
        is_secret = follows_name and bool(_CAPITALISED.fullmatch(text))
    elif found.look is Look.HASH:
        is_setting = before.endswith(b"=") if found.value.quoted else found.label.isupper() and data[start - 1] == 61
        # Those of the lengths of git's and SHA-256's hashes are too often just that.
        is_secret = (is_argument or is_setting) and len(text) not in (40, 64) and len(text) >= 28 and text.isalnum()
        is_secret = is_secret and not _OF_HASHES.search(data, scan.line_start(start), scan.line_end(end))
    elif found.look is Look.MIXED:
        # As people choose them when a form demands a capital, a digit and a sign.
        is_secret = has_signs and bool(_DEMANDED.fullmatch(text)) and data[start - 1 : start] in b"\"'`=: \n\t,"
        is_secret = is_secret or (is_argument and len(text) >= 16 and text.isalnum() and has_digit(text))
    elif has_signs:
        is_secret = data[end : end + 1] not in (b"(", b"[", b"{") and not _is_dense(data, start, end)
    else:
        is_secret = not (_OWN_PREFIX.match(text) or _is_encoded(scan, start, end) or _follows_public(scan, start))
    if is_secret:
        mask_value(scan, found.value)


_CAPITALISED = pattern(rb"[A-Z][a-z]{3,}[-_]?\d{2,4}[a-z]?")
_IN_CALL = pattern(rb"""\w\((?:[\w"'@.:/-]++, ?)*["'][\w@.-]++["'], ?["']\Z""")
_OF_HASHES = pattern(rb"(?i)md5|sha|hash|sum|digest|hex|uuid|guid|id\b|assert|expect|test|check")
_DEMANDED = pattern(
    rb"(?=.{9})(?=.*\d)(?=.*[a-z])(?:(?=.*[A-Z])[A-Za-z][\w+=-]*+(?:[!@#$%^&*]++[\w+=-]*+)+|[a-z]+[-_]?\d+[!#$*]+)"
)


def around_name(scan: Scan, start: int, end: int, kind: Holds) -> None:
    """The values on the line of a telltale word, and those that it introduces on the next few."""
    data = scan.data
    line_end = scan.line_end(end)
    if line_end <= scan.reached.get(kind, -1):
        return
    scan.reached[kind] = line_end
    accepted, line_start = _ACCEPTED[kind], scan.line_start(start)
    opens_block = bool(_OPENS_BLOCK.match(data, end, line_end) or _PRINTS.match(data, line_start, start))
    left = _LINES if opens_block else 0 if kind is Holds.PERHAPS else _LINES_OF_PROSE
    following = _FOLLOWING[left].match(data, line_end) if left else None
    if not _MAY_TELL.search(data, line_start, following.end() if following else line_end):
        return
    for found in _candidates(scan, line_start, line_end):
        first, last = found.value[:2]
        if (
            (found.look in accepted or found.look is Look.HASH)
            and not first <= start < last
            and _fits_line(data, found, first > start, kind)
        ):
            mask_value(scan, found.value)
    while left and data[line_end : line_end + 1] == b"\n" and (line_end, kind, opens_block) not in scan.walked:
        line, line_end, left = line_end + 1, scan.line_end(line_end + 1), left - 1
        for found in _candidates(scan, line, line_end):
            if found.look in accepted and _is_item(data, found, line, line_end, kind, opens_block):
                mask_value(scan, found.value)
                scan.walked.add((line - 1, kind, opens_block))
                left = max(left, _LINES_OF_PROSE)


def _fits_line(data: bytes, found: _Candidate, follows: bool, kind: Holds) -> bool:
    value = found.value
    if found.look is Look.HASH:
        if kind is Holds.PERHAPS and (not value.text.isalnum() or len(value.text) in (40, 64) or len(value.text) < 32):
            return False
        if kind is Holds.LOGIN and found.label not in (b"login", b"-p") and len(value.text) >= 32:
            return False
        return follows and (value.quoted or len(value.text) != 40 or data[value.end : value.end + 1] in b"\r\n")
    if found.look is Look.CHOSEN and value.text[:-1].isalpha() and not value.quoted and value.text[-1:].isdigit():
        return False  # such as `branch2`
    if found.look is Look.CHOSEN and kind is Holds.LOGIN:
        # A host, a user or a database may be named so too, but seldom with a capital or as a call's later argument.
        is_later = data[max(0, value.start - 4) : value.start].rstrip(b"\"' ").endswith((b",", b"/", b":", b"%", b">"))
        is_argument = found.label.lower() not in _GRAMMAR and not found.label.startswith(b"-")
        if found.label.lower().endswith(b"login"):
            return False
        return follows and (is_later or is_argument or value.text[:1].isupper() or found.label in (b"-p", b"-P", b"-w"))
    return follows or found.look >= Look.MIXED or value.quoted or found.label in (b"echo", b"use", b"with")


def _is_item(data: bytes, found: _Candidate, line: int, line_end: int, kind: Holds, opens_block: bool) -> bool:
    """Whether it is what its line is about, and not a word in a sentence or in code."""
    if not _AFTER_ITEM.match(data, found.value.end, line_end):
        return False
    lead = _BEFORE_ITEM.match(data, line)
    if (lead and lead.end() >= found.value.start) or not _NEUTRAL.isdisjoint(words_in(found.label)[-1:]):
        return not _is_encoded_block(data, found.value) and (opens_block or len(found.value.text) != 40)
    return opens_block and (found.look is not Look.CHOSEN or kind is Holds.PASSWORD or found.value.text[:1].isupper())


def _candidates(scan: Scan, start: int, end: int) -> list[_Candidate]:
    data, found = scan.data, []
    if not _MAY_TELL.search(data, start, end):
        return []
    for match in _CANDIDATE.finditer(data, start, end):
        # Where only a part of a long line is read, a word may be cut.
        group = match.lastgroup if match.start() > start or data[start - 1 : start] in b"\n" else None
        if group and _TELLING.search(match[group]):
            first, last = match.span(group)
            last = scan.run_end(_REST, last) if last == end else last
            if candidate := _judged(scan, first, last):
                found.append(candidate)
    return found


def _judged(scan: Scan, start: int, end: int) -> _Candidate | None:
    """The value in a stretch without spaces, unless it is plain or its label clears it."""
    data = scan.data
    start = max(start, token_start(data, start))
    if query := _QUERY.match(data, start, end):
        start = query.end()
    elif b"://" in data[start : min(end, start + 40)]:
        return None
    for _ in range(4):
        label = _GLUED_LABEL.match(data, start, min(end, start + JUDGED))
        if not label or end - label.end() < 6 or (label[0].endswith((b"=", b"%")) and is_random(label[0][:-1])):
            break
        start = label.end()
    if data[end : end + 1] == b"(" or data.endswith(b":-", 0, start + 1):
        return None
    quoted = data[start - 1 : start] in (b'"', b"'", b"`") and data[end : end + 1] in (b'"', b"'", b"`", b"\\")
    if not quoted:
        end -= data[end - 1] in b".:"
        if data.startswith(b"**", start) and data.endswith(b"**", start, end):
            start, end = start + 2, end - 2
    text = data[start : min(end, start + JUDGED)]
    if scan.spans and start < scan.spans[-1][1] >= end > scan.spans[-1][0]:
        return None  # a rule that knows where it begins has found it
    if not (look := look_of(text)) or not is_literal(text):
        return None
    before = _LABEL.match(data[max(0, start - 56) : start][::-1])
    name = before[1][::-1] if before else b""
    is_argument = b"," in data[max(0, start - 3) : start]
    if not is_argument and is_public(name) and (look is not Look.MIXED or not has_sign(text)):
        return None
    return _Candidate(Value(start, end, text, quoted, False), look, name)


def _is_encoded(scan: Scan, start: int, end: int) -> bool:
    data = scan.data
    return data.endswith(b"base64,", 0, start) or _is_encoded_block(data, Value(start, end, b"", False, False))


def _is_encoded_block(data: bytes, value: Value) -> bool:
    """Whether it is a line of a certificate or the like."""
    start, end = value.start, value.end
    return has_key_line(data[max(0, start - JUDGED) : start], 60) or (
        end - start >= 60
        and (has_key_line(data[end : end + JUDGED], 60) or b"-----" in data[max(0, start - 30) : start])
    )


def _follows_public(scan: Scan, start: int) -> bool:
    """As in "the id of the upload is"."""
    words = scan.data[max(scan.line_start(start), start - 40) : start].split()[-5:]
    return any(word.lower() in (b"id", b"ids", b"hash", b"commit", b"nonce", b"checksum", b"digest") for word in words)


def _is_dense(data: bytes, start: int, end: int) -> bool:
    """Whether it lies in minified code or in binary data."""
    around = data[max(0, start - 60) : start] + data[end : end + 60]
    return (
        len(around) > 60 and around.count(b" ") + around.count(b"\n") + around.count(b'"') < 3
    ) or b"\xef\xbf\xbd" in around
