"""Keeps a server from staying as large as its largest search or merge has made it. Only glibc needs this."""

import sys

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Otherwise threads get heaps of their own, each of which grows in turn and cannot be trimmed."""
    _call("mallopt", _M_ARENA_MAX, 1)


def release_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes

        if function := getattr(ctypes.CDLL(None), name, None):
            function(*arguments)
