"""The commands that search, read and list conversations, and report on the index."""

import argparse

from chatvault.cli import rendering
from chatvault.cli.running import add_filters, add_paging, runs_tool


def define_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "query", nargs="+", help="words, a question, a path or an error; put -- before one like --force"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--all", dest="match_mode", action="store_const", const="all", help="every word must occur")
    modes.add_argument(
        "--phrase", dest="match_mode", action="store_const", const="phrase", help="adjacent and in order"
    )
    parser.add_argument("--sort", dest="search_sort", choices=["relevance", "matches", "newest"])
    parser.add_argument(
        "--detail", dest="detail_level", choices=["summary", "detailed", "raw"], help="how much of each hit to show"
    )
    parser.add_argument("--explain", action="store_true", help="show why each result ranks where it does")
    add_filters(parser)
    add_paging(parser, 10)
    runs_tool(
        parser,
        "search_conversations",
        rendering.search,
        lambda options: {"sort": options.search_sort, "search_sort": None, "highlight": not options.json},
    )


def define_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="an id, a session id, or a unique prefix of either")
    parser.add_argument("--around", type=int, metavar="N", help="message N and its neighbours")
    parser.add_argument("--text-offset", type=int, metavar="N", help="start the first message at this byte")
    add_paging(parser, None)
    runs_tool(parser, "get_conversation", rendering.conversation)


def define_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--oldest", dest="order", action="store_const", const="oldest_first", help="oldest first")
    add_filters(parser)
    add_paging(parser, 20)
    runs_tool(parser, "list_conversations", rendering.conversations)


def define_status(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--file", metavar="PART", help="only problems in files whose path has this part")
    parser.add_argument("--offset", type=int, metavar="N", help="skip the first N problems")
    runs_tool(parser, "corpus_status", rendering.status)


def define_index(parser: argparse.ArgumentParser) -> None:
    runs_tool(parser, "corpus_status", rendering.indexed, refresh=True)
