"""Times tool calls. To time another tool, hand `time_probes` more probes: the report needs no change."""

import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from chatvault.bench.report import OVERALL, Latency

# `Vault.call`, or another engine behind the same signature.
Call = Callable[[str, dict[str, Any]], dict[str, Any]]


class Probe(Struct, frozen=True):
    tool: str
    group: str  # gets an overall figure: a match mode, or a tool's name
    kind: str
    arguments: dict[str, Any]


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank, so always a value that was measured."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_probes(call: Call, probes: list[Probe], rng: random.Random) -> list[Latency]:
    """Run each probe once, shuffled so that a busy moment of the machine falls on all kinds alike."""
    runs: dict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
    for probe in rng.sample(probes, len(probes)):
        start = time.perf_counter()
        answer = call(probe.tool, probe.arguments)
        ms = 1000 * (time.perf_counter() - start)
        for kind in (probe.kind, OVERALL):
            runs[probe.group, kind].append((ms, answer.get("total", len(answer.get("results", ())))))
    latencies = []
    for group in dict.fromkeys(probe.group for probe in probes):
        for kind in [*dict.fromkeys(probe.kind for probe in probes if probe.group == group), OVERALL]:
            times, hits = zip(*runs[group, kind], strict=True)
            p50, p95 = percentile(times, 0.5), percentile(times, 0.95)
            latencies.append(Latency(group, kind, len(times), statistics.median_low(hits), p50, p95))
    return latencies
