import json

import pytest
from web_exports import counts, said

# Added and skipped, and the messages of all added conversations.
EXPECTED = {
    "chatgpt/branch-and-tools/conversation.json": (1, 0, 9),
    "chatgpt/real-2025/conversations.json": (1, 0, None),
    "chatgpt/shard-2026/conversations-000.json": (2, 0, 7),
    "claude-ai/blocks-and-branch/conversations.json": (2, 1, 10),
    "claude-ai/projects/projects.json": (1, 1, 2),
    "claude-ai/real-2024/conversations.json": (1, 0, None),
    "deepseek/minimal/conversations.json": (1, 0, 3),
    "gemini/html/MyActivity.html": (1, 0, 2),
    "gemini/no-chat-link/MyActivity.json": (6, 2, 10),
    "gemini/with-chat-link/MyActivity.json": (2, 0, 4),
    "grok/real-2025/prod-grok-backend.json": (1, 0, None),
    "grok/shape-2026/prod-grok-backend.json": (2, 0, 3),
    "open-webui/bare-chat/chat.json": (1, 0, 2),
    "open-webui/export/chat-export.json": (3, 0, 9),
}


def test_every_sample_is_covered(samples):
    folder = samples / "exports"
    assert {path.relative_to(folder).as_posix() for path in folder.glob("*/*/*")} == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_record_of_a_sample_is_accounted_for(samples, imported, stored, cli, name):
    path, (added, skipped, messages) = samples / "exports" / name, EXPECTED[name]
    text = path.read_text(encoding="utf-8")
    if name.endswith(".html"):
        records = text.count("outer-cell")
    elif isinstance(raw := json.loads(text), list):
        records = len(raw)
    else:
        records = len(raw.get("conversations", [raw])) + len(raw.get("projects", []))
    assert counts(imported(path)) == (added, 0, 0, skipped)
    assert added + skipped == records
    assert messages in (None, sum(len(fields["messages"]) for fields in stored().values()))
    assert counts(imported(path)) == (0, 0, added, skipped)
    status = json.loads(cli("status", "--json")[1])
    assert (status["count"], status["problems"]) == (added, [])


def test_the_real_samples_keep_every_text(samples, imported, stored):
    def both(name):
        imported(path := samples / "exports" / name)
        (fields,) = (found for found in stored().values() if name.startswith(found["platform"]))
        return json.loads(path.read_bytes()), [text for role, text in said(fields) if role in ("user", "assistant")]

    raw, texts = both("chatgpt/real-2025/conversations.json")
    parts = [node["message"]["content"].get("parts", [""])[0] for node in raw[0]["mapping"].values() if node["message"]]
    assert texts == list(filter(None, parts))
    raw, texts = both("grok/real-2025/prod-grok-backend.json")
    assert texts == [item["response"]["message"] for item in raw["conversations"][0]["responses"]]
    raw, texts = both("claude-ai/real-2024/conversations.json")
    in_order = sorted(raw[0]["chat_messages"], key=lambda m: (m["created_at"], m["sender"] != "human"))
    assert texts == [message["text"] for message in in_order]


def test_the_samples_import_as_one_folder(samples, imported, stored):
    assert imported(samples / "exports")["added"] == sum(added for added, _, _ in EXPECTED.values())
    found = stored()
    assert said(found["chatgpt:g1"])[-2:] == [
        ("assistant", "Ugotuj kapustę kiszoną i podsmaż z cebulą."),
        ("assistant (abandoned branch)", "Stara odpowiedź (przed regeneracją)."),
    ]
    assert found["gemini:bbccddee00112233"]["updatedAt"] == "2026-09-05T07:12:30.000Z"
    assert found["grok:grok-conv-1"]["messages"][1]["createdAt"] == "2026-02-02T02:40:50.000Z"
    assert [role for role, _ in said(found["open-webui:tool-chat"])] == ["user", "tool call", "tool", "assistant"]
