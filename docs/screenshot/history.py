"""Writes a made-up year of coding sessions, in the agents' own formats, into a home folder."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

TASKS = {
    "checkout-api": [
        (
            "Retry failed Stripe webhooks with backoff",
            "Failed deliveries now go to a queue and are retried five times.",
        ),
        ("Add idempotency keys to POST /orders", "A repeated key returns the first response, and nothing is charged."),
        ("Why is the refund test flaky?", "It compared two clocks. It now freezes the time."),
    ],
    "storefront": [
        ("Fix layout shift on the product page", "The gallery had no height until its first image arrived."),
        ("Move the cart to server components", "The bundle is 41 KB smaller, and the cart renders without scripts."),
    ],
    "infra": [
        ("Rotate the staging certificates", "They are renewed, and an alert fires two weeks before the next expiry."),
        ("Cut the Docker image size", "A second build stage leaves the compiler out: 1.1 GB became 180 MB."),
    ],
    "data-pipeline": [("Backfill last quarter's events", "All 92 partitions are loaded, and their row counts match.")],
    "mobile-app": [("Crash when rotating during sign-in", "The view model outlived its activity's context.")],
    "docs-site": [("Find the broken links in the guides", "There were eleven, all to the old API reference.")],
}
RELATED = [
    (
        *("codex", "infra", 6, "Put PgBouncer in front of the orders database"),
        "In transaction mode each app's connection pool can stay small: 40 server connections now serve all 12 pods.",
    ),
    (
        *("claude", "data-pipeline", 13, "Nightly export hangs after an hour"),
        "Each worker forked with the parent's connection pool, so two processes shared one socket. "
        "The engine is now disposed of after the fork.",
    ),
    (
        *("chatgpt", None, 27, "How large should a Postgres pool be?"),
        "Start near twice the number of cores. A larger connection pool mostly moves the queue into the database, "
        "and hides a leak for longer.",
    ),
    (
        *("claude", "checkout-api", 41, "Alert before the database runs out of connections"),
        "The new gauge reports checked-out connections for each pool. It pages at 80% for five minutes, "
        "which would have caught the last leak.",
    ),
    (
        *("codex", "storefront", 58, "Memory grows on the image proxy"),
        "The leak was an HTTP client made for each request, each with a connection pool of its own. There is one now.",
    ),
    (
        *("claude", "mobile-app", 83, "Uploads stall on a weak network"),
        "OkHttp kept a dead connection in its pool. A ping interval of 20 s now finds it and reconnects.",
    ),
]
OLD = """def export_rows(query):
    session = Session()
    for row in session.execute(query):
        yield serialize(row)
    session.close()"""
NEW = """def export_rows(query):
    with Session() as session:
        for row in session.execute(query):
            yield serialize(row)"""
TIMEOUT = "sqlalchemy.exc.TimeoutError: QueuePool limit of size 10 overflow 5 reached, timed out after 30.00"
ANSWER = """Fixed. The connection pool leak was in the CSV export: when a client cancels a download, \
the generator is closed at `yield`, so `session.close()` never ran. The new test cancels halfway:

```python
def test_cancelled_export_returns_its_connection(client, pool):
    with client.stream("GET", "/orders/export") as response:
        next(response.iter_lines())  # read one row, then hang up
    assert pool.checkedout() == 0
```"""


class ClaudeLog:
    def __init__(self, home: Path, project: str, time: datetime, title: str) -> None:
        self.id, self.cwd, self.time = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{time}")), f"/home/dev/{project}", time
        self.path = home / ".claude" / "projects" / self.cwd.replace("/", "-") / f"{self.id}.jsonl"
        self.records: list[dict] = [{"type": "custom-title", "customTitle": title, "sessionId": self.id}]

    def say(self, role: str, content: str | list) -> None:
        self.time += timedelta(seconds=25)
        message = {"role": role, "content": content} | ({"model": "claude-opus-4-5"} if role == "assistant" else {})
        self.records.append(
            {"type": role, "uuid": f"{self.id}-{len(self.records)}", "timestamp": self.time.isoformat()}
            | {"cwd": self.cwd, "gitBranch": "main", "sessionId": self.id, "message": message}
        )

    def use(self, tool: str, output: str, failed: bool = False, **arguments: str) -> None:
        call = f"toolu_{len(self.records)}"
        self.say("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": arguments}])
        self.say("user", [{"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}])


def write_history(home: Path) -> None:
    now, dice = datetime.now(UTC), random.Random(7)
    for days in range(2, 365):
        day = (now - timedelta(days)).replace(hour=9)
        busy = (0.12 if day.weekday() > 4 else 0.55) * (1.3 - days / 400)
        for number in range(sum(dice.random() < busy for _ in range(7))):
            (project,) = dice.choices(list(TASKS), [9, 6, 4, 3, 2, 1])
            (agent,) = dice.choices(["claude", "codex", "chatgpt"], [7, 3, 1])
            _write_short(home, agent, project, day + timedelta(hours=number), *dice.choice(TASKS[project]))
    for agent, project, days, prompt, reply in RELATED:
        _write_short(home, agent, project, now - timedelta(days, minutes=7), prompt, reply)
    _write_fix(home, (now - timedelta(1)).replace(hour=14, minute=12))
    memories = [
        ("Prefers pytest fixtures to setup methods, and no mocks of the database.", True),
        ("checkout-api deploys from main on every merge, so migrations must work with the old code too.", True),
        ("Wants a failing test before a bug is fixed.", False),
        ("Staging's database is rebuilt every Sunday night.", False),
    ]
    entries = [
        {"id": f"m{days}", "text": text, "enabled": enabled, "createdAt": (now - timedelta(9 - days)).isoformat()}
        for days, (text, enabled) in enumerate(memories)
    ]
    _write(home / ".chatvault" / "corpus" / "memories.json", entries)


def _write_fix(home: Path, time: datetime) -> None:
    log = ClaudeLog(home, "checkout-api", time, "Connection pool leak in the order export")
    export = f"{log.cwd}/app/orders/export.py"
    log.say("user", "Checkout times out every afternoon until we restart it. Something is draining the pool.")
    log.say("assistant", [{"type": "thinking", "thinking": "A slow drain means sessions that are never closed."}])
    log.use("Bash", TIMEOUT, command="kubectl logs deploy/checkout --since=6h | grep -m1 TimeoutError")
    log.use("Grep", "app/orders/export.py:18:    session = Session()", pattern=r"= Session\(\)")
    log.use("Read", OLD, file_path=export)
    log.use("Bash", "FAILED: assert 1 == 0", True, command="pytest tests/test_export.py -k cancelled")
    log.use("Edit", "The file has been updated.", file_path=export, old_string=OLD, new_string=NEW)
    log.use("Bash", "214 passed in 9.81s", command="pytest -q")
    log.say("assistant", ANSWER)
    _write(log.path, *log.records)


def _write_short(home: Path, agent: str, project: str | None, time: datetime, prompt: str, reply: str) -> None:
    name, turns = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{time}")), (("user", prompt), ("assistant", reply))
    if agent == "chatgpt":
        fields = {"id": name, "platform": agent, "title": prompt, "updatedAt": time.isoformat()}
        messages = [{"role": role, "text": text} for role, text in turns]
        _write(home / ".chatvault" / "corpus" / f"{name}.json", fields | {"messages": messages})
    elif agent == "codex":
        kinds = {"user": "input_text", "assistant": "output_text"}
        items = [("session_meta", {"id": name, "cwd": f"/home/dev/{project}"})] + [
            ("response_item", {"type": "message", "role": role, "content": [{"type": kinds[role], "text": text}]})
            for role, text in turns
        ]
        path = home / ".codex" / "sessions" / f"{time:%Y/%m/%d}" / f"rollout-{time:%Y-%m-%dT%H-%M-%S}-{name}.jsonl"
        _write(path, *({"timestamp": time.isoformat(), "type": kind, "payload": item} for kind, item in items))
    else:
        log = ClaudeLog(home, project or "", time, prompt)
        for role, text in turns:
            log.say(role, text)
        _write(log.path, *log.records)


def _write(path: Path, *records: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
