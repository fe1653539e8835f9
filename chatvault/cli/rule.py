"""`chatvault rule`: the text that makes a client record its turns."""

import argparse

from chatvault.setup.rules import RULE_CLIENTS, rule_for


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "client",
        nargs="?",
        choices=RULE_CLIENTS,
        default="cline",
        help="cline (the default) is plain Markdown, for .clinerules/chatvault.md or any other client; "
        "cursor is for .cursor/rules/chatvault.mdc",
    )
    parser.set_defaults(run=lambda options: print(rule_for(options.client), end=""))
