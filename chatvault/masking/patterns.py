"""Patterns that are compiled when first used. Compiling all of a rule's would cost a short search milliseconds."""

import re
from typing import cast


class _Lazy:
    def __init__(self, source: bytes) -> None:
        self._source = source

    def __getattr__(self, name: str) -> object:
        # Once it is an attribute, the method is found without coming here.
        method: object = getattr(re.compile(self._source), name)
        setattr(self, name, method)
        return method


def pattern(source: bytes) -> re.Pattern[bytes]:
    return cast("re.Pattern[bytes]", _Lazy(source))
