"""Time `chatvault forget` on the 1 GB history, and a search from the command line before and after."""

import argparse
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from chatvault.bench.processes import command_line_search, first_index
from chatvault.bench.report import this_machine
from chatvault.bench.workload import MB
from chatvault.config import load_settings
from chatvault.errors import VaultError
from native_bench.speed.display import print_machine
from native_bench.speed.workloads import RECIPES, SMALLER, prepared
from native_bench.tables import print_table

_SESSIONS = 5
_SEARCHES = 9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scale", type=float, default=1.0, metavar="F", help="of the 1 GB history, for a trial")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="of the history and the choice (default 1)")


def run(args: argparse.Namespace) -> None:
    if not args.scale > 0:
        raise VaultError("expected a scale above 0")
    print_machine(this_machine())
    with prepared(RECIPES[SMALLER], args.scale, args.seed) as work:
        assert work.history
        print(f"## Forgetting, in {work.size / MB:,.0f} MB and {work.files:,} files\n", flush=True)
        planted = [session for session in work.history.conversations if session.plants]
        sessions = random.Random(args.seed).sample(planted, min(_SESSIONS, len(planted)))
        rows = [["First index", f"{first_index().seconds:.2f}", ""], ["Search before", _search_seconds(), ""]]
        for session in sessions:
            hits, before = command_line_search(session.plants[0])[1], _segments()
            start = time.perf_counter()
            command = [sys.executable, "-m", "chatvault", "forget", "--yes", session.id]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - start
            if done.returncode or command_line_search(session.plants[0])[1] >= hits:
                raise VaultError(f"{session.id} was not forgotten: {done.stderr}")
            written = sum(path.stat().st_size for path in _segments() - before)
            rows.append([f"Forget a session of {session.size / MB:.1f} MB", f"{seconds:.2f}", f"{written / MB:.1f}"])
        rows.append(["Search after", _search_seconds(), ""])
    print_table(["Step", "Seconds", "MB of segments written"], rows)


def _search_seconds() -> str:
    return f"{statistics.median(command_line_search('value')[0] for _ in range(_SEARCHES)):.3f}"


def _segments() -> set[Path]:
    return set(Path(load_settings().cache_dir or "").glob("*/*.segment"))
