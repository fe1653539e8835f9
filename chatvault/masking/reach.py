"""How far rules may look. `mask_range` is exact only while every rule keeps to this."""

# A rule decides from at most this much of a value. A longer secret must go on in a way that `may_continue` knows.
JUDGED = 100
# The most from the first byte that a rule reads to the end of the judged part of its value.
BEFORE = 320
# The most that a rule reads past a byte to decide whether that byte is secret.
AFTER = 128
LONGEST = 17 * 1024
# A line of a private key's body has at least this many characters, unless it is the last.
KEY_LINE = 40

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_BASE64_SHAPE = bytes(97 if byte in _BASE64 else 32 for byte in range(256))
_KEY_LINE_SHAPE = b"a" * KEY_LINE


def may_continue(before: bytes) -> bool:
    """Whether a secret that began ahead of these `BEFORE` bytes could go on after them."""
    last = before[-JUDGED:]
    if last.count(b" ") == last.count(b"; ") + last.startswith(b" ") and 10 not in last:
        return True
    return before[-160:].translate(_BASE64_SHAPE).find(_KEY_LINE_SHAPE) >= 0
