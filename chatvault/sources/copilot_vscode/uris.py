"""VS Code names a file by a URI, written as text or as an object of its parts."""

import re
from urllib.parse import unquote

from chatvault.sources.fields import name_of

_SCHEME_AND_HOST = re.compile(r"([a-z][\w+.-]+)://([^/]*)")
_DRIVE = re.compile(r"/[A-Za-z]:")


def path_of(uri: object) -> str:
    """The path as its own system writes it; empty if there is none."""
    if isinstance(uri, dict):
        path = name_of(uri.get("fsPath") or uri.get("path"))
    elif start := _SCHEME_AND_HOST.match(path := name_of(uri)):
        path = unquote(f"//{start[2]}" * bool(start[1] == "file" and start[2]) + path[start.end() :])
    return path[1:].replace("/", "\\") if _DRIVE.match(path) else path
