"""Decodes a file, or a database value, that is one JSON document."""

import json
from collections.abc import Callable
from typing import Any

import msgspec

from chatvault.errors import Unreadable
from chatvault.sources.fields import Fields
from chatvault.sources.loose_json import DECODE_ERRORS, decode_text, describe, encoding_of, mend_escapes

Report = Callable[[str], None]


def document_in(data: bytes, report: Report) -> Any:
    """Reports damage that can be mended, and raises `Unreadable` for any other."""
    try:
        return msgspec.json.decode(data)
    except DECODE_ERRORS:
        pass
    fault = None
    try:
        text = decode_text(data)
    except ValueError as error:
        text, fault = data.decode(encoding_of(data), "replace"), str(error)
    try:
        document = json.loads(mend_escapes(text.rstrip("\0\x1a")), strict=False)
    except json.JSONDecodeError as error:
        raise Unreadable(describe(error)) from None
    except RecursionError:
        raise Unreadable("the JSON is nested too deeply") from None
    except ValueError:
        raise Unreadable("a number is too long") from None
    if fault:
        report(fault)
    return document


def object_in(data: bytes, name: str, report: Report) -> Fields:
    """For one of a conversation's many documents: a damaged one is reported by `name`, and counts as empty."""
    try:
        document = document_in(data, lambda fault: report(f"{name}: {fault}"))
    except Unreadable as error:
        report(f"{name}: {error}")
        return {}
    if not isinstance(document, dict | None):
        report(f"{name}: not a JSON object")
    return document if isinstance(document, dict) else {}
