"""Reads JSON and writes it back, so that numbers and half characters stay as they were."""

import json
from io import BytesIO
from typing import Any

import msgspec

from chatvault.sources.loose_json import DECODE_ERRORS, Number, decode_text, parse_exactly

_encode_scalar = json.JSONEncoder(ensure_ascii=False).encode
decode_clean = msgspec.json.Decoder(float_hook=Number).decode


def from_json(data: bytes) -> Any:
    """Raises ValueError with the place of the fault."""
    try:
        return decode_clean(data)
    except DECODE_ERRORS:
        return parse_exactly(decode_text(data))


def to_json(value: object) -> bytes:
    """Indented, since people edit and diff these files."""
    out = BytesIO()
    _write(out, value, b"\n")
    out.write(b"\n")
    return out.getvalue()


def _write(out: BytesIO, value: object, margin: bytes) -> None:
    """Piece by piece, since joining strings would copy a file's images once for each level."""
    inner = margin + b"  "
    if value and isinstance(value, dict):
        for place, (key, member) in enumerate(value.items()):
            out.write(b"%b%b%b: " % (b"," if place else b"{", inner, _scalar(key)))
            _write(out, member, inner)
        out.write(margin + b"}")
    elif value and isinstance(value, list):
        for place, item in enumerate(value):
            out.write((b"," if place else b"[") + inner)
            _write(out, item, inner)
        out.write(margin + b"]")
    else:
        out.write(_scalar(value))


def _scalar(value: object) -> bytes:
    if isinstance(value, Number):
        return value.literal.encode()
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A lone surrogate comes out as `\ud83d`, which is its JSON escape too.
        return _encode_scalar(value).encode("utf-8", "backslashreplace")
