"""Prints what was measured."""

from chatvault.bench.report import Machine
from native_bench.speed.comparison import Comparison
from native_bench.speed.latency import Spread
from native_bench.speed.targets import Figure
from native_bench.tables import print_table

_DISAGREEMENTS_SHOWN = 6
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def print_machine(machine: Machine) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    print(f"{machine.system}, {machine.cores} cores, {machine.memory_gb} GB\n{versions}\n", flush=True)


def print_comparison(comparison: Comparison) -> None:
    names, rows = list(comparison.builds), []
    for name, builds in comparison.builds.items():
        for done in builds:
            numbers = (done.seconds, done.cpu_seconds, done.peak_mb, done.size_mb, comparison.private_mb[name])
            rows.append([f"{name}, {done.decoders} decoders" if done.decoders else name, *map(_number, numbers)])
    print_table(
        ["Engine", "First index, s", "CPU, s", "Peak, MB", "Size, MB", "Searching, with mapped pages, MB"], rows
    )

    rows = []
    for row in comparison.latencies:
        ours = row.engines[names[0]]
        times = (_times(row.engines.get(name)) for name in names)
        rows.append([row.group, row.kind, str(ours.queries), f"{ours.median_total:,}", *times])
    print_table(["Mode", "Warm search, p50 / p95 in ms", "Queries", "Hits", *names], rows, text_columns=2)

    if compared := comparison.sets_compared:
        print(f"{compared - len(comparison.disagreements)} of {compared} matching sets agree with chatvault's.")
        print("".join(f"- {line}\n" for line in comparison.disagreements[:_DISAGREEMENTS_SHOWN]))
    print_figures(comparison.figures)


def print_figures(figures: list[Figure]) -> None:
    rows = []
    for figure in figures:
        limit = "" if figure.limit is None else f"{figure.limit:g} {figure.unit}"
        rows.append([figure.label, f"{_number(figure.value)} {figure.unit}", limit, _VERDICTS[figure.met]])
    if rows:
        print_table(["Measure", "Result", "At most", "Target"], rows)


def _times(spread: Spread | None) -> str:
    return f"{spread.p50:.1f} / {spread.p95:.1f}" if spread else ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}" if abs(value) >= 0.01 else f"{value:.3f}"
