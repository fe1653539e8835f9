"""Image bytes as files hold them."""

from base64 import b64decode

_STANDARD_ALPHABET = str.maketrans("-_", "+/", " \t\r\n")


def decode_base64(written: str) -> bytes:
    """Accepts a `data:` URL, line breaks, the URL-safe alphabet and missing padding. Raises ValueError otherwise."""
    if written.startswith("data:"):
        header, _, written = written.partition(",")
        if not header.endswith(";base64"):
            raise ValueError("a data: URL that is not in Base64")
    digits = written.translate(_STANDARD_ALPHABET).rstrip("=")
    return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
