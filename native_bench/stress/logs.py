"""Claude Code logs that grow, often by half a line, and now and then are replaced, shortened or deleted."""

import json
import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

from chatvault.bench.synthetic.history import generate
from native_bench.stress.client import ANCHOR

_BYTES_PER_LOG = 400_000


class Logs:
    def __init__(self, home: Path, size: int, seed: int) -> None:
        """The finished logs are generated aside, and their bytes are dealt out from there."""
        self.changes = Counter[str]()
        self._dice, self._size = random.Random(seed), size
        self.root, finished = home / ".claude", home / "finished"
        generate(str(finished), size, seed=seed, files=max(4, size // _BYTES_PER_LOG), workers=1)
        self._whole = {self.root / path.relative_to(finished): path for path in sorted(finished.rglob("*.jsonl"))}
        self._written = dict.fromkeys(self._whole, 0)
        self._anchor = self.root / "projects" / "-anchor" / "anchor.jsonl"
        self._anchor.parent.mkdir(parents=True)
        record = {"type": "user", "uuid": "u1", "timestamp": "2025-01-01T00:00:00Z", "message": {"content": ANCHOR}}
        self._anchor.write_text(json.dumps(record) + "\n")

    def queries(self) -> list[str]:
        """Words and pairs of words that the logs will hold, from common to rare."""
        text = " ".join(path.read_text(encoding="utf-8")[:100_000] for path in [*self._whole.values()][:8])
        pairs = [pair for pair, _ in Counter(re.findall(r" ([a-z]{3,} [a-z]{3,})(?= )", text)).most_common()]
        return [pairs[rank] for rank in (0, 30, len(pairs) // 2)] + [pairs[rank].split()[0] for rank in (3, -1)]

    def grow_to(self, share: float) -> None:
        while sum(self._written.values()) < share * self._size and (unfinished := self._unfinished()):
            self._append(self._dice.choice(unfinished), self._dice.choice([300, 5_000, 50_000, 300_000]))

    def lose_some(self) -> None:
        """Now and then, delete a log, or cut it short so that it grows again."""
        if len(present := self._present()) < 2 or (roll := self._dice.random()) > 0.15:
            return
        path = self._dice.choice(present)
        if roll < 0.05:
            path.unlink()
            del self._whole[path]
        else:
            self._written[path] = self._dice.randrange(self._written[path] + 1)
            os.truncate(path, self._written[path])
        self.changes["deleted" if roll < 0.05 else "shortened"] += 1

    def replace(self, count: int) -> None:
        """Copying a log over itself, as a sync tool does, has it read again, and so makes work without growth."""
        for path in self._dice.sample(present := self._present(), min(count, len(present))):
            shutil.copyfile(path, path.with_suffix(".new")).replace(path)
            self.changes["replaced"] += 1

    def _present(self) -> list[Path]:
        return [path for path in self._whole if path.exists()]

    def _unfinished(self) -> list[Path]:
        return [path for path, whole in self._whole.items() if self._written[path] < whole.stat().st_size]

    def _append(self, path: Path, count: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._whole[path].open("rb") as whole, path.open("ab") as log:
            whole.seek(self._written[path])
            self._written[path] += log.write(whole.read(count))
        self.changes["appended"] += 1
