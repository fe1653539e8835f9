"""Tells what an image is by its bytes, since the type that a transcript gives may be false."""

import re

from chatvault.errors import VaultError

# None of these can hold a script, as an SVG can.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavi[fs]",
    "image/bmp": rb"BM....\0\0\0\0",
}


def image_type(data: bytes) -> str:
    for mime, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return mime
    raise VaultError("Only PNG, JPEG, GIF, WebP, AVIF and BMP images are shown, and this is none of them.")
