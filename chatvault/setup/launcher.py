"""The words with which another program starts this installation of chatvault."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Sequence

_PROGRAM = re.compile(r"(?:.*[/\\])?chatvault(?:\.exe)?", re.IGNORECASE | re.DOTALL)
_PYTHON = re.compile(r"(?:.*[/\\])?python[\d.]*(?:\.exe)?", re.IGNORECASE | re.DOTALL)
_THROWAWAY = re.compile(r"[/\\](?:archive-v\d+|pipx[/\\]\.cache|\.cache[/\\]pipx)[/\\]")


def as_module() -> list[str]:
    """Without -P, a file in whichever project the client has open could stand in for one of our imports."""
    return [sys.executable, "-P", "-m", "chatvault"]


def own_launcher() -> list[str]:
    """A link is not followed: the one in `~/.local/bin` outlasts the environment that it leads to."""
    folders = [os.path.dirname(os.path.abspath(sys.argv[0]))] if _PROGRAM.fullmatch(sys.argv[0]) else []
    for folder in (*folders, sysconfig.get_path("scripts")):
        if program := shutil.which(os.path.join(folder, "chatvault.exe" if os.name == "nt" else "chatvault")):
            return [program]
    return as_module()


def is_throwaway(launcher: Sequence[str]) -> bool:
    """Whether it lies in the cache of `uvx` or `pipx run`."""
    return bool(_THROWAWAY.search(launcher[0]))


def arguments_of(words: Sequence[str]) -> list[str] | None:
    """What follows the launcher of any installation. None for another program, or a wrapper such as docker."""
    if words and _PROGRAM.fullmatch(words[0]):
        return list(words[1:])
    if words and _PYTHON.fullmatch(words[0]):
        for flags in (["-m", "chatvault"], ["-P", "-m", "chatvault"]):
            if list(words[1 : len(flags) + 1]) == flags:
                return list(words[len(flags) + 1 :])
    return None
