"""How far rules may look. `mask_range` is exact only while every rule keeps to this."""

# A rule decides from at most this much of a value. A longer secret must go on in a way that `may_continue` knows.
JUDGED = 100
# The most from the first byte that a rule reads to the end of the judged part of its value.
BEFORE = 288
# The most that a rule reads past a byte to decide whether that byte is secret.
AFTER = 128
# How far back `mask_range` follows what may be one secret: 16 KB, and what leads up to it.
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


_BASE64 = shape_table(DIGITS + LOWER + UPPER + b"+/=\\")
_KEY_LINE_SHAPE = b"a" * KEY_LINE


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
    if last.count(b" ", 1) == last.count(b"; ") and last.isascii() and 10 not in last and 34 not in last:
        return True
    shape = before.translate(_BASE64)
    start = shape.find(_KEY_LINE_SHAPE)
    while start >= 0:
        end = shape.find(b" ", start) % (len(shape) + 1)
        if has_capitals(before[start:end]):
            return True
        start = shape.find(_KEY_LINE_SHAPE, end)
    return False
