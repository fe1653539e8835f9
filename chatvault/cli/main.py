"""Parses the command line and runs one command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from chatvault import __version__
from chatvault.cli import commands
from chatvault.cli.terminal import warn
from chatvault.errors import UnknownTool, VaultError

_EPILOG = """\
Any MCP tool also runs as a command, and prints its JSON result:
  chatvault search_conversations '{"query": "connection pool", "limit": 3}'
  chatvault save_conversation - < conversation.json
`chatvault tools` describes them. With no command, chatvault serves MCP on stdio.

Exit codes: 0 success, 1 an error result, 2 wrong usage."""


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
    except (commands.UsageError, UnknownTool) as error:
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


def _settings_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "chatvault", add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS
    )
    group = parser.add_argument_group("settings (each beats its CHATVAULT_* variable)")
    group.add_argument("--corpus-dir", metavar="DIR", help="the corpus folder (default ~/.chatvault/corpus)")
    group.add_argument("--sources", metavar="LIST", help="auto, none, or a comma list such as claude-code")
    group.add_argument("--cache-dir", metavar="DIR", help="where the index is cached; off keeps it in memory")
    group.add_argument("--read-only", action="store_true", help="refuse every tool that writes")
    group.add_argument("--max-bytes", metavar="N", help="the size limit of a reply")
    group.add_argument("--tools", metavar="SET", help="all, or core: only search, get, list and status over MCP")
    group.add_argument("--half-life-days", metavar="DAYS", help="half-life of the recency boost; 0 turns it off")
    return parser


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """`command` is the one about to run. Any name that is not a command's is taken for a tool's."""
    settings = _settings_parser()
    parser = argparse.ArgumentParser(
        "chatvault",
        description="One local, searchable vault over your AI conversations.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[settings],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"chatvault {__version__}")
    parser.set_defaults(run=commands.serve)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, parents=[settings], allow_abbrev=False)

    commands.define(add)
    bench = subparsers.add_parser("bench", help="measure indexing and search on generated history, or on your own")
    if command == "bench":
        from chatvault.bench import command as bench_command

        bench_command.add_arguments(bench)
        bench.set_defaults(run=bench_command.run)
    elif command is not None and command not in subparsers.choices:
        commands.define_tool(add, command)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    _, rest = _settings_parser().parse_known_args(words)
    return build_parser(rest[0] if rest and not rest[0].startswith("-") else None).parse_args(words)
