"""The `bench` command. Every `--help` imports this module, so all that is slow to import waits for `run`."""

import argparse
import signal
import sys
from collections.abc import Callable

from chatvault.config import Settings
from chatvault.errors import VaultError

DEFAULT_SIZE_MB = 100


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--size", type=_at_least(1), metavar="MB", help=f"size of the generated history (default {DEFAULT_SIZE_MB})")
    add("--format", choices=("claude-code", "corpus"), help="format of the generated history (default claude-code)")
    add("--mine", action="store_true", help="measure your own history instead; it is only read, and none is printed")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="seed of the history and the queries (default 0)")
    add("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> int:
    """Exit with 1 if an answer was wrong or the run failed. A missed target is only reported."""
    if args.mine and (args.size or args.format):
        print("chatvault bench: --mine generates nothing, so it takes neither --size nor --format", file=sys.stderr)
        return 2
    # The main parser accepts settings ahead of any command.
    if flags := [name for name in Settings.__struct_fields__ if getattr(args, name, None)]:
        flag = flags[0].replace("_", "-")
        print(f"chatvault bench: --{flag} does not apply; --mine reads CHATVAULT_* and config.toml", file=sys.stderr)
        return 2

    from chatvault.bench import display, runner, workload

    # Being terminated must unwind too, or gigabytes of scratch data would stay behind.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with display.progress() as announce:
            if args.mine:
                preparing = workload.own()
            else:
                announce("Generating the history")
                size = (args.size or DEFAULT_SIZE_MB) * workload.MB
                preparing = workload.generated(size, format=args.format or "claude-code", seed=args.seed)
            with preparing as work:
                report = runner.measure(work, args.seed, runner.effort_for(work), announce)
    except (VaultError, OSError) as error:
        print(f"chatvault bench: {error}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    (display.print_json if args.json else display.print_tables)(report)
    for wrong in report.wrong_answers:
        print(f"chatvault bench: wrong answer: {wrong}", file=sys.stderr)
    return 1 if report.wrong_answers else 0


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number, at least {least}, got {text!r}")
        return int(text)

    return parse
