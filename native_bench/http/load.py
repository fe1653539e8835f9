"""Keeps every client busy while logs grow, and watches the server's process."""

import asyncio
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import psutil
from msgspec import Struct, field

from chatvault.bench.synthetic.history import MB, History
from chatvault.errors import VaultError
from native_bench.http.clients import Client, Failure

_STAGES = 10
_APPENDS_PER_SECOND = 10
_ACTIVE_LOGS = 8
_CHECKED_APPENDS = 20
_FRESH_SECONDS = 1.5  # a change to any file shows within a second


class Stage(Struct, rename="camel"):
    calls: int  # so far
    per_second: float
    p50_ms: float
    p95_ms: float
    cpu_ms: float  # the server's, for each call; indexing the appends is part of it
    heap_mb: float  # resident and no file's, where the system tells them apart
    resident_mb: float


class Outcome(Struct, rename="camel"):
    stages: list[Stage] = []
    errors: dict[str, int] = field(default_factory=Counter)
    partial: int = 0  # replies that said that indexing was behind
    with_hits: int = 0
    appends: int = 0
    seconds: float = 0
    own_cpu_ms: float = 0  # the clients', for each call


class Load:
    def __init__(self, server: psutil.Process, clients: Sequence[Client], history: History, seed: int) -> None:
        self._server, self._clients, self._history, self._rng = server, clients, history, random.Random(seed)
        self._outcome = Outcome()
        self._appended: dict[str, str] = {}  # a word that stands nowhere else, and its conversation
        self._times: list[float] = []

    async def run(self, searches: Sequence[Mapping[str, object]]) -> Outcome:
        outcome, remaining = self._outcome, iter(searches)
        self._stage_calls = max(1, len(searches) // _STAGES)
        try:
            await self._clients[0].search({"query": "warm up"})
            growing = asyncio.create_task(self._grow())
            start, own_cpu = time.perf_counter(), time.process_time()
            self._stage_start = start, self._server_cpu()
            await asyncio.gather(*(self._keep_busy(client, remaining) for client in self._clients))
            outcome.seconds = time.perf_counter() - start
            outcome.own_cpu_ms = 1000 * (time.process_time() - own_cpu) / len(searches)
            if not growing.cancel():
                growing.result()
            outcome.appends = len(self._appended)
            await self._check_appends()
        except (Failure, psutil.Error) as error:
            raise VaultError(f"the server does not answer: {error}") from None
        finally:
            for client in self._clients:
                client.close()
        return outcome

    async def _keep_busy(self, client: Client, searches: Iterator[Mapping[str, object]]) -> None:
        for arguments in searches:
            start = time.perf_counter()
            try:
                reply = await client.search(arguments)
                self._outcome.with_hits += bool(reply["results"])
                self._outcome.partial += any(note.startswith("Indexing is") for note in reply.get("notes", ()))
            except Failure as failure:
                self._outcome.errors[str(failure)] += 1
            self._times.append(1000 * (time.perf_counter() - start))
            if len(self._times) == self._stage_calls:
                self._end_stage()

    def _end_stage(self) -> None:
        times, self._times = sorted(self._times), []
        (began, cpu_before), self._stage_start = self._stage_start, (time.perf_counter(), self._server_cpu())
        (now, cpu), stages = self._stage_start, self._outcome.stages
        memories = [process.memory_info() for process in self._processes()]
        stage = Stage(
            calls=(len(stages) + 1) * len(times),
            per_second=len(times) / (now - began),
            p50_ms=statistics.median(times),
            p95_ms=times[len(times) * 95 // 100],
            cpu_ms=1000 * (cpu - cpu_before) / len(times),
            heap_mb=sum(memory.rss - getattr(memory, "shared", 0) for memory in memories) / MB,
            resident_mb=sum(memory.rss for memory in memories) / MB,
        )
        stages.append(stage)

    def _server_cpu(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def _processes(self) -> list[psutil.Process]:
        return [self._server, *self._server.children()]

    async def _grow(self) -> None:
        """Most messages go to the latest few logs, as agents at work write them, and one in ten to any log."""
        logs = sorted(self._history.conversations, key=lambda conversation: conversation.updated_at)
        start = time.perf_counter()
        for number in count():
            conversation, word = self._rng.choice(logs[-_ACTIVE_LOGS:] if number % 10 else logs), f"qxgrown{number}"
            self._history.append(conversation, f"The build is green again, so go on with {word} and report back.")
            self._appended[word] = conversation.id
            await asyncio.sleep(start + (number + 1) / _APPENDS_PER_SECOND - time.perf_counter())

    async def _check_appends(self) -> None:
        await asyncio.sleep(_FRESH_SECONDS)
        words = list(self._appended)
        for word in {words[-1], *self._rng.sample(words, min(len(words), _CHECKED_APPENDS))}:
            reply = await self._clients[0].search({"query": word, "sort": "matches"})
            if [hit["id"] for hit in reply["results"]] != [self._appended[word]]:
                self._outcome.errors["an appended message was not found"] += 1
