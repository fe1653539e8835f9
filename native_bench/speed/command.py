"""Compare speed with tantivy and SQLite FTS5, and check chatvault at scale. A missed target is only reported."""

import argparse
import math
import random
import sqlite3
import sys
import time
from collections.abc import Callable, Collection
from compileall import compile_dir
from contextlib import ExitStack, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from chatvault.bench.report import Machine, this_machine
from chatvault.bench.workload import MB
from native_bench import real
from native_bench.engines import NAMES, OURS
from native_bench.scratch import CHECKOUT
from native_bench.speed import changes, display, footprint
from native_bench.speed.comparison import Comparison, compare
from native_bench.speed.growth import growth
from native_bench.speed.probes import draw_probes
from native_bench.speed.targets import Figure
from native_bench.speed.workloads import LARGER, REAL, RECIPES, SMALLER, prepared

# Those that change the history come last.
_CHECKS = {
    "command-line": footprint.command_line,
    "servers": footprint.idle_servers,
    "inventory": footprint.inventory,
    "change": changes.one_change,
    "updates": changes.many_updates,
}
_READING_CHECKS = ("command-line", "servers")


class Report(msgspec.Struct, rename="camel"):
    workload: str
    scale: float
    seed: int
    bytes: int
    files: int
    machine: Machine
    comparison: Comparison
    checks: dict[str, list[Figure]] = {}
    seconds: float = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("workloads", nargs="*", type=_one_of(RECIPES), help=f"some of {', '.join(RECIPES)}; default all")
    add("--data", type=Path, metavar="DIR", help=f"a CLAUDE_CONFIG_DIR to read, unchanged, as the {REAL} workload")
    add("--samples", type=Path, default=real.samples_folder(), metavar="DIR", help="the folder that holds real/")
    add("--engines", type=_some_of(NAMES), help=f"a comma list; default {','.join(NAMES)}, but no peers on {LARGER}")
    add(
        "--checks", type=_some_of(_CHECKS), help=f"none, or a comma list of {','.join(_CHECKS)}; default each one's own"
    )
    add("--queries", type=_positive(int), default=20, metavar="N", help="searches of each kind and mode (default 20)")
    add("--scale", type=_positive(float), default=1.0, metavar="F", help="scales sizes, files and updates, for a trial")
    add("--seed", type=_positive(int), default=1, metavar="N", help="of the histories and the queries (default 1)")
    add("--rounds", type=_positive(int), metavar="N", help="builds of each index (default 5 for real, else 1)")
    add("--one-build", action="store_true", help="decode for each peer only in the way that is usually faster")
    add("--json", action="store_true", help="print a line of JSON for each workload; the tables go to standard error")


def run(args: argparse.Namespace) -> None:
    compile_dir(CHECKOUT / "chatvault", quiet=2)  # as an install does, whatever PYTHONDONTWRITEBYTECODE says
    machine = this_machine()
    machine.versions.update(tantivy=version("tantivy"), sqlite=sqlite3.sqlite_version)
    chosen = {*args.workloads, *([REAL] if args.data else [])} or RECIPES.keys()
    reports: dict[str, Report] = {}
    output = sys.stdout
    with redirect_stdout(sys.stderr if args.json else output):
        display.print_machine(machine)
        for name in (name for name in RECIPES if name in chosen):
            start = time.perf_counter()
            report = reports[name] = _measure(name, args, machine)
            if name == LARGER and (smaller := reports.get(SMALLER)):
                figures = growth(smaller.comparison, report.comparison, report.bytes / smaller.bytes)
                report.checks["growth"] = list(figures)
                display.print_figures(report.checks["growth"])
            report.seconds = time.perf_counter() - start
            print(f"{name} took {report.seconds:.0f} s.\n", flush=True)
            if args.json:
                print(msgspec.json.encode(report).decode(), file=output, flush=True)


def _measure(name: str, args: argparse.Namespace, machine: Machine) -> Report:
    recipe = RECIPES[name]
    named = (NAMES if recipe.has_peers else ()) if args.engines is None else args.engines
    engines = [engine for engine in NAMES if engine == OURS or engine in named]
    checks = [check for check in _CHECKS if check in (recipe.checks if args.checks is None else args.checks)]
    with ExitStack() as stack:
        data, questions = None, []
        if name == REAL:
            data = args.data or real.unpack(args.samples, Path(stack.enter_context(TemporaryDirectory())))
            if (args.samples / "real").is_dir():
                questions = [question.query for question in real.questions(args.samples)]
        work = stack.enter_context(prepared(recipe, args.scale, args.seed, data))
        trial = f", a trial at scale {work.scale:g}" if work.history and work.scale != 1 else ""
        print(f"## {name}: {work.size / MB:,.0f} MB in {work.files:,} files{trial}\n", flush=True)
        warm_up, probes = draw_probes(random.Random(work.seed), args.queries, questions)
        comparison = compare(work, engines, warm_up, probes, args.one_build, args.rounds or (5 if name == REAL else 1))
        display.print_comparison(comparison)
        report = Report(name, work.scale, work.seed, work.size, work.files, machine, comparison)
        for check in checks:
            if work.history or check in _READING_CHECKS:
                report.checks[check] = list(_CHECKS[check](work, probes))
                display.print_figures(report.checks[check])
            else:
                print(f"The {check} check writes, so it is left out on real sessions.\n")
        return report


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"expected one of {', '.join(names)}, got {text!r}")
        return text

    return parse


def _some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    return lambda text: [] if text == "none" else list(map(_one_of(names), text.split(",")))


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number above 0, got {text!r}")
        return kind(text)

    return number
