"""The CPU time of masking: the least of a few runs, since other work only ever adds to it."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from chatvault.masking import mask_bytes, mask_range, mask_text
from native_bench.masking.hostile import TEXTS

_RUNS = 5
_PLACES = 2000
_LONG_TEXT = 5_000_000
# Any command has loaded `re` and the package by the time it masks.
_FIRST_CALL = """
import re, time, collections.abc, chatvault
start = time.process_time()
from chatvault.masking import mask_text
mask_text("Fix the flaky upload test")
print(time.process_time() - start)
"""


@dataclass(frozen=True)
class Cost:
    mb_per_s: float
    snippet_us: float
    title_us: float


def of_texts(texts: list[bytes]) -> Cost:
    """On files taken evenly from all, and on places spread evenly over those, with whatever secrets they hold."""
    data = b"\n".join(texts[:: max(sum(map(len, texts)) // _LONG_TEXT, 1)])
    starts = range(0, len(data), max(len(data) // _PLACES, 1))
    titles = [" ".join(data[start : start + 400].decode(errors="ignore").split())[:80] for start in starts]

    def read(start: int, end: int) -> bytes:
        return data[start:end]

    return Cost(
        len(data) / 1e6 / _seconds(lambda: mask_bytes(data)),
        _seconds(lambda: [mask_range(read, len(data), start, start + 240) for start in starts]) / len(starts) * 1e6,
        _seconds(lambda: [mask_text(title) for title in titles]) / len(titles) * 1e6,
    )


def of_hostile_texts() -> dict[str, tuple[float, float]]:
    return {
        name: (_seconds(partial(mask_bytes, text.text(32_000))), _seconds(partial(mask_bytes, text.text(512_000)), 2))
        for name, text in TEXTS.items()
    }


def first_call_ms() -> float:
    return min(float(subprocess.check_output([sys.executable, "-c", _FIRST_CALL])) for _ in range(_RUNS)) * 1000


def _seconds(work: Callable[[], object], runs: int = _RUNS) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
