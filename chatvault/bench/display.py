"""Prints a report, and the progress towards it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

from chatvault.bench.report import FIGURES, OVERALL, Report


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Names each step on a terminal. There is no spinner, whose thread would disturb the timings."""

    def announce(step: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{step:<50}\r", end="", file=sys.stderr, flush=True)

    try:
        yield announce
    finally:
        announce("")


def print_json(report: Report) -> None:
    print(msgspec.json.format(msgspec.json.encode(report)).decode())


def print_tables(report: Report) -> None:
    console = Console(highlight=False, markup=False)
    subject, machine = report.workload, report.machine
    origin = "your own history" if subject.format == "mine" else f"generated {subject.format} files"
    console.print(
        f"{subject.bytes / 1e6:,.1f} MB of {origin}: "
        f"{subject.conversations:,} conversations in {subject.files:,} files, seed {subject.seed}\n"
        f"{machine.system}, {machine.cores} cores, {machine.memory_gb} GB\n"
        + ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    )
    console.print(_figure_table(report), _latency_table(report))
    wrong = len(report.wrong_answers)
    console.print(f"{report.answers_checked} answers checked, {wrong or 'none'} wrong.", style="red" if wrong else "")


def _figure_table(report: Report) -> Table:
    table = _table(report, "Measure", Column("Result", justify="right"), "")
    for name, (label, unit) in FIGURES.items():
        if (value := report.figures.get(name)) is not None:
            table.add_row(label, _number(value), unit, *_against_targets(report, {name: value}))
    return table


def _latency_table(report: Report) -> Table:
    numbers = (Column(header, justify="right") for header in ("Calls", "Hits", "p50", "p95"))
    table = _table(report, "", "Warm, in process, in ms", *numbers)
    for row in report.latencies:
        cells = [
            row.group,
            row.kind,
            str(row.queries),
            f"{row.median_hits:,}",
            f"{row.p50_ms:.1f}",
            f"{row.p95_ms:.1f}",
        ]
        if row.kind == OVERALL:
            measured = {f"{row.group}.p50Ms": row.p50_ms, f"{row.group}.p95Ms": row.p95_ms}
            table.add_row(*cells, *_against_targets(report, measured), style="bold", end_section=True)
        else:
            table.add_row(*cells)
    return table


def _table(report: Report, *columns: Column | str) -> Table:
    target = [Column("Target", no_wrap=True)] if report.targets else []
    return Table(*columns, *target, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)


def _against_targets(report: Report, measured: dict[str, float]) -> list[str]:
    """The cell of the target column, if these figures have targets."""
    limits = {name: report.targets[name] for name in measured if name in report.targets}
    if not limits:
        return []
    met = all(measured[name] <= limit for name, limit in limits.items())
    return ["/".join(f"{limit:g}" for limit in limits.values()) + (" met" if met else " MISSED")]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
