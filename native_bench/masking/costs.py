"""The CPU time of masking: the least of a few runs, since other work only ever adds to it."""

import time
from collections.abc import Callable
from functools import partial

from chatvault.index.builder import SegmentBuilder
from chatvault.index.entries import Entry
from chatvault.masking.triggers import find_secrets
from chatvault.model import Message
from native_bench.masking.hostile import TEXTS

_RUNS = 3


def of_sessions(sessions: list[list[Message]]) -> tuple[float, float]:
    """The seconds that masking adds to building their index, and those that building alone takes."""

    def build(masks: bool) -> None:
        builder = SegmentBuilder()
        for owner, messages in enumerate(sessions, 1):
            builder.add_messages(owner, 0, messages, Entry(owner, owner, owner, "", b"", b"") if masks else None)
        builder.finish()

    alone = _seconds(partial(build, masks=False))
    return _seconds(partial(build, masks=True)) - alone, alone


def of_hostile_texts() -> dict[str, tuple[float, float]]:
    return {
        name: (_seconds(partial(find_secrets, own.text(32_000))), _seconds(partial(find_secrets, own.text(512_000)), 1))
        for name, own in TEXTS.items()
    }


def _seconds(work: Callable[[], object], runs: int = _RUNS) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
