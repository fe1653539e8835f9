"""Where programs keep their files on Linux, macOS and Windows. Each function returns a `Format.roots`."""

import os
import sys
from collections.abc import Callable

Roots = Callable[[], list[str]]
_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")


def folder(default: str, *overrides: str) -> Roots:
    """One folder. An override is a variable, or `VARIABLE/below` if the folder lies below the one it names."""

    def roots() -> list[str]:
        for override in overrides:
            variable, _, below = override.partition("/")
            if value := os.environ.get(variable):
                return [_absolute(os.path.join(value, below))]
        return [_absolute(default)]

    return roots


def in_editors(below: str = "", editors: tuple[str, ...] = _EDITORS) -> Roots:
    """A folder below `User` in each editor of the VS Code family, and in its remote server's."""

    def roots() -> list[str]:
        platform: str = sys.platform
        if platform == "win32":
            base = os.environ.get("APPDATA") or "~/AppData/Roaming"
        elif platform == "darwin":
            base = "~/Library/Application Support"
        else:
            base = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        users = [os.path.join(base, editor, "User") for editor in editors]
        users += ["~/.vscode-server/data/User"] if "Code" in editors else []
        return [_absolute(os.path.join(user, below)) for user in users]

    return roots


def file_in(variable: str) -> Roots:
    """The file that a variable names. A relative path would be another file in every working directory."""
    return lambda: [_absolute(path)] if os.path.isabs(path := os.path.expanduser(os.environ.get(variable, ""))) else []


def file_below(variable: str, base: Roots) -> Roots:
    """The file that a variable names. A relative path starts from `base`."""
    return lambda: [_absolute(os.path.join(root, name)) for root in base() if (name := os.environ.get(variable))]


def together(*several: Roots) -> Roots:
    return lambda: [root for roots in several for root in roots()]


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
