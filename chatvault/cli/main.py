"""Parses the command line and runs one command."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

from chatvault import __version__
from chatvault.cli.table import COMMANDS
from chatvault.cli.terminal import warn
from chatvault.errors import UsageError, VaultError

_EPILOG = """\
Any MCP tool also runs as a command, and prints its JSON result:
  chatvault search_conversations '{"query": "connection pool", "limit": 3}'
  chatvault save_conversation - < conversation.json
`chatvault tools` describes them. With no command, chatvault serves MCP on stdio.

Exit codes: 0 success, 1 an error result, 2 wrong usage."""


def run() -> NoReturn:
    """The program. Collecting garbage while modules load, and again at exit, would take a tenth of a search's time."""
    gc.set_threshold(100_000)
    code = main()
    gc.freeze()
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    # Nothing here multiplies matrices, and starting a thread per core slows numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    words = [_as_utf8(word) for word in sys.argv[1:]] if argv is None else list(argv)
    try:
        options = _parse(words)
        code: int = options.run(options) or 0
        sys.stdout.flush()
    except UsageError as error:
        warn(f"chatvault: {error}")
        return 2
    except VaultError as error:
        warn(f"chatvault: {error}")
        return 1
    except OSError as error:
        # Python flushes once more at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 0
        warn(f"chatvault: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _as_utf8(word: str) -> str:
    """Under the C locale, bytes outside ASCII arrive as surrogates. A path must stay as it came."""
    try:
        return word if word.isascii() or os.path.exists(word) else word.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return word


def add_settings(parser: argparse.ArgumentParser) -> None:
    title = "settings (each beats its CHATVAULT_* variable)"
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    group.add_argument("--corpus-dir", metavar="DIR", help="the corpus folder (default ~/.chatvault/corpus)")
    group.add_argument("--sources", metavar="LIST", help="auto, none, or a comma list such as claude-code")
    group.add_argument("--cache-dir", metavar="DIR", help="where the index is cached; off keeps it in memory")
    group.add_argument("--read-only", action="store_true", help="refuse every tool that writes")
    group.add_argument("--max-bytes", metavar="N", help="the size limit of a reply")
    group.add_argument("--tools", metavar="SET", help="all, or core: only search, get, list and status over MCP")
    group.add_argument("--half-life-days", metavar="DAYS", help="half-life of the recency boost; 0 turns it off")


def _help_width() -> int:
    """Left to find it, argparse imports shutil and three compression modules."""
    try:
        return (os.get_terminal_size().columns or 80) - 2
    except OSError:
        return 78


def _top_parser() -> argparse.ArgumentParser:
    listing = "".join(f"  {name:<10} {command.summary}\n" for name, command in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "chatvault",
        usage="chatvault [SETTINGS] [COMMAND | TOOL] ...",
        description=f"One local, searchable vault over your AI conversations.\n\ncommands:\n{listing}",
        epilog=_EPILOG,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=_help_width()),
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"chatvault {__version__}")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add_settings(parser)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """Any name that is not a command's is taken for a tool's."""
    before = _top_parser().parse_args(words)
    name, *rest = vars(before).pop("command") or ["mcp"]
    parser = argparse.ArgumentParser(
        f"chatvault {name}", formatter_class=partial(argparse.HelpFormatter, width=_help_width()), allow_abbrev=False
    )
    define_command(parser, name)
    return parser.parse_args(rest, before)


def define_command(parser: argparse.ArgumentParser, name: str) -> None:
    if command := COMMANDS.get(name):
        module, _, function = command.define.rpartition(".")
        parser.description = command.summary
        getattr(import_module(f"chatvault.{module}"), function)(parser)
    else:
        from chatvault.cli.running import add_reveal
        from chatvault.cli.serving import define_tool

        define_tool(parser, name)
        add_reveal(parser)
    if name != "bench":  # it sets up a vault of its own
        add_settings(parser)
