"""Indexes one workload with each engine, searches it, and holds chatvault to the peers' figures."""

import random
from collections.abc import Iterator
from contextlib import ExitStack
from operator import attrgetter

from msgspec import Struct

from chatvault.bench.report import this_machine
from chatvault.bench.timing import Probe
from native_bench.engines import FTS5, OURS, TANTIVY
from native_bench.speed.agreement import check_agreement
from native_bench.speed.children import Build, build, serving
from native_bench.speed.latency import Row, Timed, by_group, race, rows_of, spread
from native_bench.speed.probes import QUESTIONS, TYPO, first_of_each_kind
from native_bench.speed.targets import Figure, judged
from native_bench.speed.workloads import Workload

_FTS5_PER_KIND = 3  # a search for common words can take it a second
_AGREEMENTS_PER_KIND = 2
_seconds = attrgetter("seconds")


class Comparison(Struct, frozen=True, rename="camel"):
    builds: dict[str, list[Build]]  # each engine's, the fastest first
    private_mb: dict[str, float]  # of the process that searched
    latencies: list[Row]
    sets_compared: int
    disagreements: list[str]
    figures: list[Figure]


def compare(
    work: Workload, names: list[str], warm_up: list[Probe], probes: list[Probe], one_build: bool, rounds: int
) -> Comparison:
    builds = _builds(work, names, one_build, rounds)
    rng = random.Random(work.seed)
    for_fts5 = [probe for probe in first_of_each_kind(probes, _FTS5_PER_KIND) if probe.group != TYPO]
    with ExitStack() as stack:
        engines = {name: stack.enter_context(serving(name, work.scratch / name)) for name in names}
        race(engines, warm_up, rng)
        timings = race(
            engines, probes, rng, lambda name, probe: name != FTS5 or probe.group == QUESTIONS or probe in for_fts5
        )
        private_mb = {name: engine.private_mb() for name, engine in engines.items()}
        # After the timing, which must be the first to see each query.
        ours = engines.pop(OURS)
        verdicts = check_agreement(ours, engines, first_of_each_kind(for_fts5, _AGREEMENTS_PER_KIND))
    figures = [
        *_build_figures(work, builds),
        *_question_figures(timings),
        *_tantivy_figures(timings),
        *_fts5_figures(timings),
    ]
    return Comparison(builds, private_mb, rows_of(timings), verdicts.checked, verdicts.wrong, figures)


def _builds(work: Workload, names: list[str], one_build: bool, rounds: int) -> dict[str, list[Build]]:
    """A peer decodes in its own process and in one for each core, and is credited with the faster.

    The builds take turns, and of each kind the median counts: on a busy machine, one may take half as long again.
    """
    cores = this_machine().cores
    # The likely winner comes last, and its index stays. tantivy's threads keep the cores busy already.
    ways = {OURS: [0], TANTIVY: [cores, 0], FTS5: [0, cores]}
    runs = {(name, decoders): list[Build]() for name in names for decoders in ways[name][-1 if one_build else 0 :]}
    for _ in range(rounds):
        for (name, decoders), own in runs.items():
            own.append(build(name, work.scratch / name, decoders))
    medians = [(name, sorted(own, key=_seconds)[rounds // 2]) for (name, _), own in runs.items()]
    return {name: sorted((done for engine, done in medians if engine == name), key=_seconds) for name in names}


def _build_figures(work: Workload, builds: dict[str, list[Build]]) -> Iterator[Figure]:
    ours = builds[OURS][0]
    if TANTIVY in builds:
        target = "index/tantivy" if work.recipe.script == "latin" else "index/tantivy, non-Latin"
        yield judged(target, ours.seconds / builds[TANTIVY][0].seconds)
        yield judged("memory/tantivy", ours.peak_mb / builds[TANTIVY][0].peak_mb)
        yield judged("size/tantivy", ours.size_mb / min(done.size_mb for done in builds[TANTIVY]))
    if FTS5 in builds and work.recipe.script == "latin":
        yield judged("index/fts5", ours.seconds / builds[FTS5][0].seconds)


def _question_figures(timings: list[Timed]) -> Iterator[Figure]:
    for peer in (TANTIVY, FTS5):
        if members := [timed for timed in timings if timed.probe.group == QUESTIONS and peer in timed.ms]:
            ours, theirs = spread(members, OURS), spread(members, peer)
            yield judged(f"questions/{peer}", ours.p50 / theirs.p50, "p50")
            yield judged(f"questions/{peer}", ours.p95 / theirs.p95, "p95")


def _tantivy_figures(timings: list[Timed]) -> Iterator[Figure]:
    short = (timed for timed in timings if timed.probe.kind.startswith(("1 ", "2 ", "3 ")))
    for group, members in by_group(timed for timed in short if TANTIVY in timed.ms).items():
        ours, theirs = spread(members, OURS), spread(members, TANTIVY)
        if group == TYPO and not ours.median_total:  # finding nothing fast meets no target
            yield Figure(
                "Typos that chatvault corrects: too few to compare times", _share_found(members), "%", met=False
            )
            continue
        yield judged("search/tantivy", ours.p50 - theirs.p50, f"{group}, p50")


def _share_found(timings: list[Timed]) -> float:
    return 100 * sum(timed.totals[OURS] > 0 for timed in timings) / len(timings)


def _fts5_figures(timings: list[Timed]) -> Iterator[Figure]:
    common = (timed for timed in timings if FTS5 in timed.ms and "common" in timed.probe.kind)
    for group, members in by_group(common).items():
        ours, theirs = spread(members, OURS), spread(members, FTS5)
        yield judged("search/fts5", ours.p50 / theirs.p50, f"{group}, p50")
        yield judged("search/fts5", ours.p95 / theirs.p95, f"{group}, p95")
