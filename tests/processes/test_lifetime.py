"""One server, from its first start to its end."""

import os
import time
from collections import Counter

import psutil
import pytest
from mcp_client import HELD, LARGE, draft, ids, is_partial, wait_for


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_first_start_answers_early_and_says_how_much_it_covers(history, serve, gate):
    history.fill_large()
    server = serve(gate=gate)
    assert server.seen == {}, "numpy or a log was loaded before the handshake"
    assert server.request("tools/list")["result"]["tools"]
    wait_for(lambda: server.seen[HELD])  # listing the tools is enough to start indexing
    assert server.seen["numpy"]
    wait_for(lambda: server.search_now(f"word{LARGE - 1}")["total"])  # the newest come first

    early = server.search_now("common")
    assert 0 < early["total"] < LARGE
    assert is_partial(early)
    assert is_partial(server.call("list_conversations"))
    assert "Indexing is" in server.refusal("get_conversation", id="claude-code:s20")
    indexing = server.call("corpus_status")["indexing"]
    assert not indexing["complete"]
    assert 0 < indexing["progress"] < 1

    gate.unlink()
    assert server.search("common")["total"] == LARGE
    assert server.call("corpus_status")["indexing"] == {"complete": True, "progress": 1}


def test_own_saves_show_at_once_during_a_first_index(history, serve, gate):
    history.fill_large()
    writer = serve(gate=gate)
    writer.reach_gate()
    follower = serve()
    for server, word in ((writer, "written"), (follower, "followed")):
        for count in range(1, 21):
            server.call("save_conversation", **draft(word))
            assert server.search_now(word)["total"] == count
    # The follower's saves are in no manifest, and must outlast its taking over the writer's next one.
    saved = writer.call("save_conversation", **draft("latest"))
    assert ids(writer.search_now("latest")) == [saved["id"]]
    wait_for(lambda: follower.search_now("latest")["total"])
    reply = follower.search_now("followed")
    assert (reply["total"], is_partial(reply)) == (20, True)


@pytest.mark.parametrize("end", ["hang_up", "kill"])
def test_workers_end_with_their_server_and_the_next_one_resumes(history, serve, gate, end, archive_off):
    history.fill_large()
    first = serve(gate=gate)
    workers = first.reach_gate()
    assert workers
    done = first.call("list_conversations", limit=LARGE)["conversations"]
    getattr(first, end)()
    wait_for(lambda: all(map(is_gone, workers)))
    assert first.errors == ""

    second = serve()
    assert second.search("common")["total"] == LARGE
    assert second.seen[HELD] == 1
    assert not {found["id"].removeprefix("claude-code:") + ".jsonl" for found in done} & set(second.seen)


def test_a_client_that_dies_in_mid_call_ends_the_server(history, serve, gate):
    history.append(20, "common")
    server = serve(gate=gate)
    server.send("tools/call", name="search_conversations", arguments={"query": "common"})
    wait_for(lambda: server.seen[HELD])
    assert server.hang_up() == 0


def test_a_worker_that_is_killed_loses_nothing(history, serve, gate):
    history.fill_large()
    server = serve(gate=gate)
    for worker in server.reach_gate():
        worker.kill()
    gate.unlink()
    assert server.search("common")["total"] == LARGE
    assert server.process.children() == []


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts each thread's wake-ups")
def test_an_idle_server_never_wakes_and_a_bad_file_is_read_once(history, serve):
    history.fill_large()
    bad = history.corpus / "bad.json"
    bad.write_text("{ not json")
    history.age(bad)
    server = serve()
    for _ in range(5):
        assert "bad.json" in server.search("common")["notes"][0]

    def activity():
        threads = [psutil.Process(thread.id) for thread in server.process.threads()]
        return server.process.cpu_times(), [thread.num_ctx_switches() for thread in threads]

    def sleeps_through():
        try:
            before = activity()
            time.sleep(2)
            return activity() == before
        except psutil.NoSuchProcess:  # a thread has just ended
            return False

    wait_for(sleeps_through)
    assert server.process.children() == []
    assert server.seen["bad.json"] == 1

    bad.write_text('{"id": "mended", "platform": "x", "title": "common", "messages": []}')
    assert server.search("common")["total"] == LARGE + 1


@pytest.mark.parametrize(
    "locale", [{"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONIOENCODING": "cp1252"}], ids=["C", "cp1252"]
)
def test_text_passes_as_utf8_in_any_locale(history, serve, locale):
    text = "Grüße aus 東京 🎉"
    history.append(0, text)
    history.path(0).rename(history.folder / os.fsdecode("größe.jsonl".encode()))
    server = serve(PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", **locale)
    assert server.call("save_conversation", id="東京", **draft(text))["id"] == "東京"
    assert server.call("save_memory", text=text)["text"] == text
    results = server.search("東京")["results"]
    assert Counter(result["snippets"][0]["text"] for result in results) == {text: 2}
    assert "東京" in [result["id"] for result in results]
    assert "größer" in server.refusal("get_conversation", id="größer")
    assert all(text in path.read_text(encoding="utf-8") for path in history.corpus.glob("*.json"))
