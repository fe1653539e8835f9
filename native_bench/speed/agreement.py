"""A comparison means something only if the engines find the same conversations."""

import json

from chatvault.bench.checks import Verdicts
from chatvault.bench.timing import Probe
from native_bench.speed.children import Child


def check_agreement(ours: Child, others: dict[str, Child], probes: list[Probe]) -> Verdicts:
    """Compares the ids that match the exact words; above a thousand, only how many they are."""
    verdicts = Verdicts()
    for probe in probes if others else ():
        _, expected = ours.ask(["matching", probe.arguments])
        for name, other in others.items():
            difference = _difference(expected, other.ask(["matching", probe.arguments])[1])
            search = json.dumps(probe.arguments, ensure_ascii=False)
            verdicts.expect(not difference, f"{name} {difference}: {search}")
    return verdicts


def _difference(expected: list[str] | int, found: list[str] | int) -> str:
    if isinstance(expected, int) or isinstance(found, int):
        ours, theirs = (ids if isinstance(ids, int) else len(ids) for ids in (expected, found))
        return "" if ours == theirs else f"finds {theirs}, and chatvault {ours}"
    sides = {"adds": sorted({*found} - {*expected}), "lacks": sorted({*expected} - {*found})}
    return " and ".join(f"{verb} {len(ids)} of {len(expected)}, such as {ids[0]}" for verb, ids in sides.items() if ids)
