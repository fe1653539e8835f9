"""The commands. Each runs one tool, and prints its result for people or, with `--json`, as it is."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

from chatvault.cli import coding_commands, rendering, semantic
from chatvault.cli.terminal import ProgressBar, safe_json, warn
from chatvault.config import SETTING_NAMES, Settings, load_settings
from chatvault.errors import UnknownTool, VaultError, quoted

AddCommand = Callable[[str, str], argparse.ArgumentParser]
Render = Callable[[dict[str, Any]], None]


class UsageError(VaultError):
    pass


def define(add: AddCommand) -> None:
    search = add("search", "find conversations")
    search.add_argument(
        "query", nargs="+", help="words, a question, a path or an error; put -- before one like --force"
    )
    modes = search.add_mutually_exclusive_group()
    modes.add_argument("--all", dest="match_mode", action="store_const", const="all", help="every word must occur")
    modes.add_argument(
        "--phrase", dest="match_mode", action="store_const", const="phrase", help="adjacent and in order"
    )
    search.add_argument("--sort", dest="search_sort", choices=["relevance", "matches", "newest"])
    search.add_argument(
        "--detail", dest="detail_level", choices=["summary", "detailed", "raw"], help="how much of each hit to show"
    )
    search.add_argument("--explain", action="store_true", help="show why each result ranks where it does")
    _add_filters(search)
    _add_paging(search, 10)
    _runs(search, "search_conversations", rendering.search)

    show = add("show", "print a conversation")
    show.add_argument("id", help="an id, a session id, or a unique prefix of either")
    show.add_argument("--around", type=int, metavar="N", help="message N and its neighbours")
    show.add_argument("--text-offset", type=int, metavar="N", help="start the first message at this byte")
    _add_paging(show, None)
    _runs(show, "get_conversation", rendering.conversation)

    listing = add("list", "list conversations, newest first")
    listing.add_argument("--oldest", dest="order", action="store_const", const="oldest_first", help="oldest first")
    _add_filters(listing)
    _add_paging(listing, 20)
    _runs(listing, "list_conversations", rendering.conversations)

    coding_commands.define(add, _runs)

    status = add("status", "show the sources, the index, and what could not be read")
    status.add_argument("--file", metavar="PART", help="only problems in files whose path has this part")
    status.add_argument("--offset", type=int, metavar="N", help="skip the first N problems")
    _runs(status, "corpus_status", rendering.status)

    index = add("index", "bring the index up to date, as other commands also do, and wait for its vectors")
    _runs(index, "corpus_status", rendering.indexed, refresh=True)
    semantic.add_arguments(add("semantic", semantic.SUMMARY))
    add("tools", "describe the MCP tools and their arguments").set_defaults(run=_print_reference)
    add("mcp", "serve MCP on stdio (the default)").set_defaults(run=serve)


def define_tool(add: AddCommand, name: str) -> None:
    from chatvault.tools.catalog import tool_named

    try:
        tool = tool_named(name)
    except UnknownTool as error:
        raise UsageError(f"{error} For the other commands, see chatvault --help.") from None
    parser = add(name, f"{tool.description} Arguments: {', '.join(tool.schema['properties']) or 'none'}.")
    parser.add_argument("arguments", nargs="?", default="{}", metavar="JSON", help="an object, or - for standard input")
    parser.set_defaults(run=lambda options: _call(options, name, _json_object(options.arguments), None))


def serve(options: argparse.Namespace) -> NoReturn:
    settings = _settings(options)
    if sys.stdin.isatty():
        warn("chatvault is serving MCP on stdio. To search from here, try: chatvault --help")
    from chatvault.server import stdio

    stdio.serve(settings)


def _add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--platform", help="exactly this platform, such as claude-code")
    parser.add_argument("--title", help="part of the title")
    parser.add_argument("--project", help="part of the project's path")
    parser.add_argument("--from", dest="date_from", metavar="DATE", help="updated on or after this ISO 8601 date")
    parser.add_argument("--to", dest="date_to", metavar="DATE", help="updated on or before it")
    parser.add_argument("--timeframe", choices=["today", "yesterday", "week", "month"])


def _add_paging(parser: argparse.ArgumentParser, limit: int | None) -> None:
    parser.add_argument("-n", "--limit", type=int, default=limit, metavar="N", help=f"default {limit or 'all'}")
    parser.add_argument("--offset", type=int, metavar="N", help="skip the first N")


def _runs(parser: argparse.ArgumentParser, tool: str, render: Render, refresh: bool = False) -> None:
    """Options are named after the tool's arguments, and pass straight through."""

    def run(options: argparse.Namespace) -> None:
        given = {name: value for name, value in vars(options).items() if name not in (*SETTING_NAMES, "run", "json")}
        arguments = {name: " ".join(value) if isinstance(value, list) else value for name, value in given.items()}
        if tool == "search_conversations":
            arguments |= {"sort": arguments.pop("search_sort"), "highlight": not options.json}
        if arguments.get("error_pattern") == "-":
            arguments["error_pattern"] = sys.stdin.buffer.read().decode(errors="replace")
        _call(options, tool, arguments, None if options.json else render, refresh)

    parser.add_argument("--json", action="store_true", help="print the tool's JSON result")
    parser.set_defaults(run=run)


def _settings(options: argparse.Namespace) -> Settings:
    return load_settings(**{name: getattr(options, name, None) for name in SETTING_NAMES})


def _call(
    options: argparse.Namespace, tool: str, arguments: dict[str, Any], render: Render | None, refresh: bool = False
) -> None:
    from chatvault.service import Service

    settings, bar, vector_bar = _settings(options), ProgressBar(), ProgressBar("Embedding")
    max_bytes = settings.max_bytes if "max_bytes" in options else None
    service = Service(settings, max_bytes=max_bytes, one_shot=True, on_progress=bar.update)

    def on_embedding(share: float) -> None:
        bar.close()
        vector_bar.update(share)

    try:
        if refresh:
            service.refresh(on_embedding)
        text = msgspec.json.encode(service.run(tool, arguments)).decode()
    except BaseException:
        service.close(finish_merging=False)
        raise
    finally:
        bar.close()
        vector_bar.close()
    try:
        _print(text, render)
    finally:
        service.close()


def _print(text: str, render: Render | None) -> None:
    if render is None:
        print(safe_json(text), flush=True)
        return
    result = msgspec.json.decode(text)
    render(result)
    sys.stdout.flush()
    for note in result.get("notes", ()):
        warn(f"note: {note}")


def _json_object(text: str) -> dict[str, Any]:
    try:
        # The standard parser, because it detects the encoding and lets a lone surrogate through to be mended.
        arguments = json.loads(sys.stdin.buffer.read() if text == "-" else text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the arguments are not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise UsageError(f"the arguments must be a JSON object, not {quoted(arguments)}")
    return arguments


def _print_reference(_: argparse.Namespace) -> None:
    from chatvault.tools.reference import reference

    print(reference(), end="")
