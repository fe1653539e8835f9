"""Holds chatvault on the larger history to its own figures on the smaller."""

from collections.abc import Iterator

from chatvault.bench.queries import MODES
from chatvault.bench.report import OVERALL
from native_bench.engines import OURS
from native_bench.speed.comparison import Comparison
from native_bench.speed.targets import Figure, judged


def growth(smaller: Comparison, larger: Comparison, size_ratio: float) -> Iterator[Figure]:
    before, after = smaller.builds[OURS][0], larger.builds[OURS][0]
    yield Figure("Growth of the history", size_ratio, "x")
    yield judged("growth/index", after.seconds / before.seconds)
    yield judged("growth/memory", after.peak_mb / before.peak_mb)
    for mode in MODES:
        yield judged("growth/search", _p95(larger, mode) / _p95(smaller, mode), f"{mode}, p95")


def _p95(comparison: Comparison, mode: str) -> float:
    return next(row.engines[OURS].p95 for row in comparison.latencies if (row.group, row.kind) == (mode, OVERALL))
