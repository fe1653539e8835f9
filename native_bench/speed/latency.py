"""Times several engines on the same searches."""

import random
import statistics
from collections.abc import Callable, Iterable

from msgspec import Struct

from chatvault.bench.report import OVERALL
from chatvault.bench.timing import Probe, percentile
from native_bench.speed.children import Child


class Timed(Struct, frozen=True):
    probe: Probe
    ms: dict[str, float] = {}  # by engine
    totals: dict[str, int] = {}


class Spread(Struct, frozen=True, rename="camel"):
    queries: int
    median_total: int
    p50: float
    p95: float


class Row(Struct, frozen=True):
    group: str
    kind: str
    engines: dict[str, Spread]


def race(
    engines: dict[str, Child],
    probes: list[Probe],
    rng: random.Random,
    takes_part: Callable[[str, Probe], bool] = lambda engine, probe: True,
) -> list[Timed]:
    """The engines take turns on each search, in a random order, so that a busy moment falls on all alike."""
    timings = [Timed(probe) for probe in probes]
    for timed in rng.sample(timings, len(timings)):
        for name in rng.sample(list(engines), len(engines)):
            if takes_part(name, timed.probe):
                timed.ms[name], answer = engines[name].ask(["search", timed.probe.arguments])
                timed.totals[name] = answer["total"]
    return timings


def spread(timings: Iterable[Timed], engine: str) -> Spread:
    times, totals = zip(*((t.ms[engine], t.totals[engine]) for t in timings if engine in t.ms), strict=True)
    return Spread(len(times), statistics.median_low(totals), percentile(times, 0.5), percentile(times, 0.95))


def by_group(timings: Iterable[Timed]) -> dict[str, list[Timed]]:
    groups: dict[str, list[Timed]] = {}
    for timed in timings:
        groups.setdefault(timed.probe.group, []).append(timed)
    return groups


def rows_of(timings: list[Timed]) -> list[Row]:
    rows = []
    for group, members in by_group(timings).items():
        for kind in [*dict.fromkeys(timed.probe.kind for timed in members), OVERALL]:
            chosen = [timed for timed in members if kind in (timed.probe.kind, OVERALL)]
            # An engine that was given only some of the searches has no overall figure to compare.
            counted = all if kind == OVERALL else any
            names = [name for name in sorted(chosen[0].ms) if counted(name in timed.ms for timed in chosen)]
            rows.append(Row(group, kind, {name: spread(chosen, name) for name in names}))
    return rows
