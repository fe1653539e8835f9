import json
from base64 import b64encode

import pytest
from histories import append, user, write_conversation, write_log

from chatvault import Vault, VaultError

HELLO = [{"role": "user", "text": "Where to?"}]
PNG = b64encode(b"\x89PNG" * 3000).decode()


def test_a_save_shows_at_once_with_the_contract_s_fingerprint(vault):
    fingerprint = "fp2:e489e8363aca227311a85047bffb80b7ffc2575d1eeaa4671446fb45a4954a13"
    assert vault.save_conversation("claude", "Trip", HELLO) == {"id": "chatvault:1", "fingerprint": fingerprint}
    assert vault.save_conversation("other", "Trip", HELLO) == {"id": "chatvault:2", "fingerprint": fingerprint}
    assert vault.get_conversation("chatvault:1")["contentFingerprint"] == fingerprint
    assert vault.save_conversation("claude", "Trip!", HELLO, id="chatvault:1")["fingerprint"] != fingerprint
    assert vault.search_conversations("trip")["total"] == 2


def test_a_transcript_s_fingerprint_is_the_same_whether_it_grew_or_was_read_whole(home, vault):
    path = write_log(home, "s", user("one"))
    before = vault.get_conversation("s")["contentFingerprint"]
    append(path, user("two"))
    after = vault.get_conversation("s")["contentFingerprint"]
    with Vault(cache_dir="off") as fresh:
        assert before != after == fresh.conversation_inventory()["items"][0]["fingerprint"]
    assert after.startswith("fpc1:")


def test_get_then_save_keeps_images_and_unknown_fields(corpus, vault):
    images = [{"mime": "image/png", "dataBase64": PNG, "alt": "map"}, {"mime": "image/gif"}]
    message = {"role": "user", "text": "look", "formattedText": "*look*", "images": images, "stars": 5}
    path = write_conversation(corpus, "a", message, "nice", name="mine.json", localTitle="Mine", tags=["x"])
    before, got = json.loads(path.read_bytes()), vault.get_conversation("a")
    assert got["messages"][0]["images"] == [{"mime": "image/png", "size": 12000}, {"mime": "image/gif"}]
    saved = vault.save_conversation(got["platform"], got["title"], got["messages"], id="a")
    assert saved["fingerprint"] == got["contentFingerprint"]
    assert json.loads(path.read_bytes()) | {"updatedAt": 0} == before | {"updatedAt": 0}

    vault.save_conversation("claude", "Moved", HELLO + got["messages"], id="a")
    arguments = {"conversation_id": "a", "message_index": 1, "image_index": 0, "max_bytes": 256}
    assert vault.call("get_conversation_image", arguments) == {"mime": "image/png", "dataBase64": PNG}
    for place, cause in (((1, 1), "bytes were not kept"), ((1, 2), "image_index"), ((3, 0), "message_index")):
        with pytest.raises(VaultError, match=cause):
            vault.get_conversation_image("a", *place)


def test_a_cut_message_cannot_be_saved_back(corpus, vault):
    write_conversation(corpus, "a", "word " * 5000)
    messages = vault.get_conversation("a", max_bytes=8000)["messages"]
    with pytest.raises(VaultError, match="only part of a message"):
        vault.save_conversation("claude", "Untitled", messages, id="a")


def test_any_string_is_a_safe_id(corpus, vault):
    names = ["../up", "/", ".", "memories", "CON", "a", "A", "nul\0", " ", "😀" * 400, "corpus:1"]
    for name in names:
        vault.save_conversation("p", name, HELLO, id=name)
    assert [vault.get_conversation(name)["title"] for name in names] == names
    assert len(list(corpus.glob("*.json"))) == len(list(corpus.parent.rglob("*.json"))) == len(names)


@pytest.mark.parametrize("name", ["claude-code:7acd", "7acd", "claude-code:not-yet-written"])
def test_a_transcript_s_id_is_refused(home, vault, name):
    write_log(home, "7acd", user("mine"))
    with pytest.raises(VaultError, match="belongs to a claude-code transcript"):
        vault.save_conversation("p", "t", HELLO, id=name)


def test_of_two_files_with_one_id_the_newer_wins(corpus, vault):
    write_conversation(corpus, "a", "stale", name="old.json", updatedAt="2026-01-01")
    newer = write_conversation(corpus, "a", "fresh", name="new.json")
    reply = vault.search_conversations("stale fresh")
    assert [result["snippets"][0]["text"] for result in reply["results"]] == ["fresh"]
    assert "old.json" in reply["notes"][0]
    assert "duplicate" in vault.get_conversation("a")["notes"][0]
    newer.unlink()
    assert vault.get_conversation("a")["messages"][0]["text"] == "stale"


def test_a_memory_is_appended_disabled(corpus, vault):
    saved = [vault.save_memory(text) for text in ("tea", "no sugar")]
    assert json.loads((corpus / "memories.json").read_bytes()) == saved
    assert (list(saved[0]), saved[0]["enabled"]) == (["id", "text", "enabled", "createdAt"], False)
    assert vault.corpus_status()["problems"] == []


def test_read_only_mode_refuses_writes_and_still_reads(corpus, monkeypatch):
    path = write_conversation(corpus, "a", "word")
    monkeypatch.setenv("CHATVAULT_READ_ONLY", "1")
    with Vault() as vault:
        for write in (lambda: vault.save_memory("x"), lambda: vault.save_conversation("p", "t", HELLO)):
            with pytest.raises(VaultError, match="CHATVAULT_READ_ONLY"):
                write()
        assert vault.search_conversations("word")["total"] == 1
    assert list(corpus.iterdir()) == [path]


def test_a_closed_vault_writes_nothing(corpus, vault):
    vault.close()
    with pytest.raises(VaultError, match="closed"):
        vault.save_memory("x")
    assert not corpus.exists()
