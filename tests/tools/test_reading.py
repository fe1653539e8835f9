import pytest
from histories import bash, thinking, user, write_conversation, write_log

from chatvault import VaultError


def test_messages_are_paged(corpus, vault):
    write_conversation(corpus, "a", *"01234")

    def page(**options):
        reply = vault.get_conversation("a", **options)
        return "".join(message["text"] for message in reply["messages"]), reply.get("nextOffset")

    assert page() == ("01234", None)
    assert page(offset=1, limit=2) == ("12", 3)
    assert page(offset=3, limit=9) == ("34", None)
    assert page(around=2, limit=3) == ("123", 4)
    assert "no message 5" in vault.get_conversation("a", offset=5)["notes"][0]
    with pytest.raises(VaultError, match="text_offset: expected at most 1"):
        page(text_offset=2)


def test_a_transcript_shows_kinds_tools_outcomes_and_images(home, vault):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGVsbG8="}}
    write_log(
        home, "s", user([{"type": "text", "text": "see"}, image]), thinking("hm"), bash("make", "no", failed=True)
    )
    messages = vault.get_conversation("s")["messages"]
    assert [(message["kind"], message.get("tool"), message.get("outcome")) for message in messages] == [
        ("prompt", None, None),
        ("thinking", None, None),
        ("tool_call", "Bash", None),
        ("tool_result", "Bash", "failed"),
    ]
    assert vault.get_conversation_image("s", 0, 0) == {"mime": "image/png", "dataBase64": "aGVsbG8="}


def test_a_session_id_or_unique_prefix_is_an_id(home, corpus, vault):
    for session in ("7acd-1", "7bee-2"):
        write_log(home, session, user(session))
    write_log(home, "7acd-1", user("sub"), agent="x1")
    for number, name in enumerate(("notes", "notes/2")):
        write_conversation(corpus, name, name=f"{number}.json")
    for given in ("claude-code:7acd-1", "7acd-1", "7a", "claude-code:7a"):
        assert vault.get_conversation(given)["id"] == "claude-code:7acd-1"
    assert vault.get_conversation("agent-x")["id"] == "claude-code:7acd-1/agent-x1"
    assert vault.get_conversation("notes")["id"] == "notes"
    for given, cause in (("7", "fits 2 conversations"), ("not", "fits 2"), ("acd", "No conversation has the id")):
        with pytest.raises(VaultError, match=cause):
            vault.get_conversation(given)
