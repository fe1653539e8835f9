"""Any reply fits `max_bytes` or names the size it needs, and following what it says recovers everything."""

import json
import random
import re

import pytest
from histories import reply_size, write_conversation

from chatvault import VaultError

PIECES = ["word ", "é", "😀", "连接", '"', "\\", "\n", "\x01", "\u2028", " ", "x" * 40]


def awkward(rng, *lengths):
    return "".join(rng.choices(PIECES, k=rng.choice(lengths)))


def bounded(vault, tool, max_bytes, **arguments):
    for _ in range(4):
        try:
            reply = vault.call(tool, arguments | {"max_bytes": max_bytes})
        except VaultError as error:
            needed = re.match(r"max_bytes: expected at least (\d+)", str(error))
            if not needed or int(needed[1]) <= max_bytes:
                raise
            max_bytes = int(needed[1]) + 150  # more than the least, or a long text would take a call per character
        else:
            assert reply_size(reply) <= max_bytes
            return reply
    pytest.fail("the size that the error named was not enough")


def read_all(vault, conversation_id, max_bytes):
    messages, place = {}, {}
    while True:
        page = bounded(vault, "get_conversation", max_bytes, id=conversation_id, **place)
        for message in page["messages"]:
            whole = messages.setdefault(message["index"], {"role": message["role"]})
            for field in message.keys() & {"text", "formattedText"}:
                whole[field] = whole.get(field, "") + message[field]
        if cut := re.search(r"offset=(\d+) and text_offset=(\d+)", " ".join(page.get("notes", ()))):
            place = {"offset": cut[1], "text_offset": cut[2]}
        elif "nextOffset" in page:
            place = {"offset": page["nextOffset"]}
        else:
            return list(messages.values())


def all_pages(vault, tool, field, max_bytes, **arguments):
    items, offset = [], 0
    while offset is not None:
        page = bounded(vault, tool, max_bytes, offset=offset, **arguments)
        items += page[field]
        if (offset := page.get("nextOffset")) is not None:
            assert f"offset={offset}" in " ".join(page["notes"])
    return items


@pytest.mark.parametrize("seed", range(4))
def test_replies_fit_and_lose_nothing(corpus, vault, seed):
    rng, written = random.Random(seed), {}
    for number in range(6):
        messages = [{"role": "user", "text": "needle " + awkward(rng, 0, 50)}]
        for _ in range(rng.randrange(6)):
            messages.append({"role": "assistant", "text": awkward(rng, 0, 1, 30, 700)})
            if rng.random() < 0.4:
                messages[-1]["formattedText"] = awkward(rng, 0, 1, 400)
        name = f"{number}{awkward(rng, 0, 3, 40)}."
        written[name] = messages
        write_conversation(corpus, name, *messages, name=f"{number}.json", title=awkward(rng, 0, 5, 300))
    for max_bytes in (256, rng.randrange(300, 1000), rng.randrange(1000, 3000), 8000):
        for name, messages in written.items():
            assert read_all(vault, name, max_bytes) == messages
            middle = rng.randrange(len(messages))
            window = bounded(vault, "get_conversation", max_bytes, id=name, around=middle)["messages"]
            assert middle in [message["index"] for message in window]
            assert all(messages[message["index"]]["text"].startswith(message["text"]) for message in window)
        calls = [("list_conversations", "conversations", {}), ("list_recent", "conversations", {})]
        calls += [
            ("search_conversations", "results", {"query": "needle word", "detail_level": level})
            for level in ("summary", "detailed", "raw")
        ]
        for tool, field, arguments in calls:
            paged = all_pages(vault, tool, field, max_bytes, **arguments)
            assert sorted(item["id"] for item in paged) == sorted(written)


def test_a_message_of_several_megabytes_is_read_to_its_end(corpus, vault):
    rng = random.Random(0)
    message = {"role": "user", "text": awkward(rng, 600_000), "formattedText": awkward(rng, 50_000)}
    write_conversation(corpus, "big", message)
    assert read_all(vault, "big", 200_000) == [message]


def test_a_cut_title_names_the_size_that_shows_it(corpus, vault):
    write_conversation(corpus, "a", "word", title="long " * 1000)
    for tool, arguments in (("list_recent", {}), ("search_conversations", {"query": "word"})):
        assert "max_bytes=200000" in bounded(vault, tool, 8000, **arguments)["notes"][0]
    assert "max_bytes=200000" in vault.get_conversation("a", max_bytes=8000)["notes"][0]
    assert vault.get_conversation("a", max_bytes=200000)["title"] == "long " * 1000


def test_problems_are_paged(corpus, vault):
    corpus.mkdir(parents=True)
    for number in range(30):
        (corpus / f"{number}.json").write_text("{")
    assert len({problem["path"] for problem in all_pages(vault, "corpus_status", "problems", 1500)}) == 30


def test_a_long_memory_is_saved_whole_and_echoed_in_part(corpus, vault):
    reply = vault.call("save_memory", {"text": "😀" * 5000, "max_bytes": 256})
    assert reply_size(reply) <= 256
    assert "was saved" in reply["notes"][0]
    assert json.loads((corpus / "memories.json").read_bytes())[0]["text"] == "😀" * 5000


def test_a_save_whose_reply_cannot_fit_is_refused_before_it_writes(vault):
    with pytest.raises(VaultError, match="max_bytes: expected at least"):
        vault.call(
            "save_conversation", {"platform": "p", "title": "", "messages": [], "id": "x" * 300, "max_bytes": 256}
        )
    assert vault.corpus_status()["count"] == 0
