"""How far rules may look. `mask_range` is exact only while every rule keeps to this."""

# A rule decides from at most this much of a value. A longer secret must go on in a way that `may_continue` knows.
JUDGED = 100
# The most from the first byte that a rule reads to the end of the judged part of its value.
BEFORE = 288
# The most that a rule reads past a byte to decide whether that byte is secret.
AFTER = 128
# Triggers are looked for this far past a range. Only a private key's END line masks what lies before it.
LONGEST_TRIGGER = 32
# How far `mask_range` follows what may be one secret: 16 KB, and what leads up to it.
LONGEST = 17 * 1024
# Every line of a private key's body but the last has this many characters or more.
KEY_LINE = 40
ELLIPSIS = "…".encode()

DIGITS = b"0123456789"
LOWER = b"abcdefghijklmnopqrstuvwxyz"
UPPER = LOWER.upper()


def shape_table(members: bytes) -> bytes:
    """A table for `translate` that turns the members into `a` and all else into spaces, so that `find` finds runs."""
    table = bytearray(b" " * 256)
    for byte in members:
        table[byte] = 97
    return bytes(table)


BASE64_SHAPES = shape_table(DIGITS + LOWER + UPPER + b"+/=\\")
_KEY_LINE_SHAPE = b" " + b"a" * KEY_LINE


def has_capitals(characters: bytes) -> bool:
    """Tells base64 from hashes and paths. Of random lines of 40 characters, four in a million fail."""
    return len(characters) - len(characters.translate(None, UPPER)) >= 4


def is_cut(data: bytes, end: int) -> bool:
    """Whether what ends here may have been longer, as at the end of a title."""
    return end == len(data) or data.startswith(ELLIPSIS, end)


def may_continue(before: bytes) -> bool:
    """Whether a secret that began ahead of these `BEFORE` bytes could go on after them."""
    last = before[-JUDGED:]
    # A long value has no space, and a list of cookies has them only after semicolons.
    if 10 not in last and 34 not in last and last.count(32, 1) == last.count(b"; ") and last.isascii():
        return True
    return has_key_line(before)


def has_key_line(data: bytes) -> bool:
    shape = b" " + data.translate(BASE64_SHAPES)
    start = len(shape)
    while (start := shape.rfind(_KEY_LINE_SHAPE, 0, start)) >= 0:
        if has_capitals(data[start : start + len(shape[start + 1 :].partition(b" ")[0])]):
            return True
    return False
