"""Two replicas on one cluster, as people with personal tokens see them."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from histories import bash, user, write_log
from http_server import PING
from mcp_client import draft, wait_for
from teams import Person

from chatvault.team.tokens import hash_of

PART = {
    "conversation": {"id": "one", "platform": "test", "title": "T", "updated_at": 1, "fingerprint": "f"},
    "source": "corpus",
    "visibility": "team",
    "after": {"count": 0, "digest": ""},
    "complete": True,
    "messages": [
        {"role": "user", "text": "look", "kind": 0, "time": 1, "origin": 7, "images": [["image/png", 2, [1]]]},
        {"role": "assistant", "text": "ls", "kind": 3, "call": ["Bash", "run", [], "ls", None, None]},
        {"role": "tool", "text": "a.py", "kind": 4, "result": ["Bash", "ok", 1], "formatted_text": "`a.py`"},
    ],
    "pictures": [[0, 0, "aGk="]],
}


def test_a_token_works_on_every_replica_until_it_is_revoked(team, administer, word):
    laptop, desk = (administer("token", "create", word, "--label", own).split()[0] for own in ("laptop", "desk"))

    def statuses(token):
        return [Person(team, word, token).post("/mcp", PING, replica).status for replica in (0, 1)]

    assert statuses(laptop) == statuses(desk) == [200, 200]
    stored = team.stored()
    assert (laptop[4:] in stored, hash_of(laptop) in stored) == (False, True)
    listed = json.loads(administer("token", "list", word, "--json"))["tokens"]
    assert [own["label"] for own in listed] == ["laptop", "desk"]

    administer("token", "revoke", listed[0]["id"])
    wait_for(lambda: statuses(laptop) == [401, 401])
    assert statuses(desk) == [200, 200]
    assert "Revoked 1 token" in administer("token", "revoke", word)
    wait_for(lambda: statuses(desk) == [401, 401])
    assert "No token has this id" in administer("token", "revoke", word, code=1)
    assert not any(laptop in server.output for server in team.servers)


@pytest.mark.parametrize("name", ["Ana", "(server)", "a@b", "", "ana\n", "a" * 65])
def test_a_person_s_name_is_plain(administer, name):
    assert "Expected a name" in administer("token", "create", name, code=1)


def test_only_personal_tokens_are_taken_and_read_only_refuses_a_push(team, administer, ana):
    assert "--no-token is refused" in administer("serve", "--no-token", "--port", "0", code=2)
    assert "read-only" in administer("token", "create", "ana", "--read-only", code=1)
    server = team.serve(CHATVAULT_TOKEN="shared-by-all", CHATVAULT_READ_ONLY="1")
    for path in ("/mcp", "/api/search", "/team/v1/list", "/team/v1/write"):
        for header in (None, "Bearer shared-by-all", f"Bearer cvt_{'0' * 48}", f"Bearer {hash_of(ana.token)}"):
            assert server.post(PING, path, Authorization=header).status == 401
    assert ana.post("/team/v1/write", PART, -1).refusal == (403, "The team's vault is read-only.")
    assert ana.post("/team/v1/list", {}, -1).json == {"person": ana.name, "copies": []}


def test_without_its_cluster_a_server_lets_nobody_in_and_asks_to_try_again(team, ana):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        team.serve(CHATVAULT_OPENSEARCH_URL=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert [ana.post(path, PING, -1).status for path in ("/mcp", "/team/v1/list")] == [503, 503]


def test_any_replica_continues_a_scan_but_only_for_its_person(ana, ben):
    saved = {ana.call("save_conversation", **draft(f"note {number}"))["id"] for number in range(4)}
    page, seen, replica = ana.call("conversation_inventory", limit=1), [], 0
    assert ben.result("conversation_inventory", 1, cursor=page["nextCursor"])["isError"]
    late = ana.call("save_conversation", **draft("late"))["id"]
    while True:
        seen += [item["id"] for item in page["items"]]
        if not page.get("nextCursor"):
            break
        replica = 1 - replica
        page = ana.call("conversation_inventory", replica, cursor=page["nextCursor"], limit=1)
    assert (sorted(name for name in seen if name in saved), late in seen) == (sorted(saved), False)


def test_saves_on_both_replicas_at_once_never_share_an_id(ana, ben):
    def save(number):
        return (ana, ben)[number % 3 == 0].call("save_conversation", number % 2, **draft(f"note {number}"))["id"]

    with ThreadPoolExecutor(12) as threads:
        saved = list(threads.map(save, range(24)))
    assert len(set(saved)) == 24
    assert sorted([*ana.copies, *ben.copies]) == sorted(saved)


@pytest.fixture
def sessions(home, push, word):
    """`hidden` is in all that is private."""
    write_log(home, "ours", user(f"{word} open", cwd="/code/open"))
    write_log(home, "mine", user(f"{word} hidden"), bash("cat hidden.py", f"Error: {word} hidden", failed=True))
    push("--project", "/code/app")
    push("--project", "/code/open", "--visibility", "team")


@pytest.mark.anyio
@pytest.mark.parametrize("transport", ["mcp", "sse"])
async def test_an_mcp_client_sees_a_colleague_s_shared_work_and_not_the_private(
    team, sessions, ana, ben, word, transport
):
    team.cluster.refresh()
    questions = {
        "search_conversations": {"query": word},
        "list_conversations": {},
        "conversation_inventory": {},
        "get_conversation": {"id": "claude-code:mine"},
        "find_similar_queries": {"query": f"{word} open"},
        "get_error_solutions": {"error_pattern": f"Error: {word}"},
        "list_recent_sessions": {},
    }
    for person in (ana, ben):
        async with team.servers[1].client(transport, "auto", person.token) as client:
            for tool, arguments in questions.items():
                text = (await client.call_tool(tool, arguments)).content[0].text
                assert ("hidden" in text) == (person is ana), (tool, text)
                assert "claude-code:ours" in text or tool.startswith("get_"), (tool, text)


def test_the_page_keeps_to_the_same_rule(team, sessions, ana, ben, word):
    team.cluster.refresh()
    mine = {"id": "claude-code:mine"}
    questions = {
        "search": ({"query": word}, "hidden"),
        "list": ({}, "hidden"),
        "activity": ({"edges": []}, "/code/app"),
        "conversation": (mine, "hidden"),
        "messages": (mine, "hidden"),
        "message": (mine | {"index": 0}, "hidden"),
    }
    for route, (arguments, sign) in questions.items():
        own, other = (person.post(f"/api/{route}", arguments).text for person in (ana, ben))
        assert (sign in own, sign in other) == (True, False), (route, own, other)
    assert "claude-code:ours" in ben.post("/api/search", {"query": word}).text


def test_only_the_owner_changes_or_forgets(sessions, ana, ben, word):
    ids = ["claude-code:mine", "claude-code:ours"]
    before = ana.copies
    assert ben.post("/team/v1/forget", {"ids": ids}).json == {"ids": []}
    assert ben.post("/team/v1/share", {"ids": ids, "visibility": "team"}).json == {"ids": []}
    assert ben.result("save_conversation", **draft("mine now"), id=ids[1])["isError"]
    part = PART | {"visibility": "private", "conversation": PART["conversation"] | {"id": ids[1]}}
    assert ben.post("/team/v1/write", part).json["is_accepted"]
    assert (ana.copies, ana.texts(ids[1])) == (before, [f"{word} open"])


def test_a_request_of_version_1_stays_good(ana):
    assert ana.post("/team/v1/write", PART).json["copy"]["published"]["count"] == 3
    assert ana.texts("one") == ["look", "ls", "a.py"]
    astray = ana.post("/team/v1/write", PART | {"after": {"count": 3, "digest": "other"}, "pictures": []}).json
    assert (astray["is_accepted"], astray["copy"]["published"]["count"]) == (False, 3)


def _heading(**fields):
    return {"conversation": PART["conversation"] | fields}


def _message(**fields):
    return {"messages": [PART["messages"][0] | fields]}


_INVALID = [
    {"owner": "ben"},
    {"visibility": "world"},
    {"source": "../x"},
    {"after": {"count": -1, "digest": "x"}},
    {"pictures": [[3, 0, "aGk="]]},
    {"pictures": [[0, 0, "not base64"]]},
    {"path": "/etc/passwd"},
    {"messages": [PART["messages"][0]] * 20_001},
    _heading(id=" "),
    _heading(is_document=True),
    _heading(parent_id="one"),
    _heading(title="x" * 2**20),
    _heading(updated_at=10**18),
    _heading(ending=["answered", 3, ""]),
    _heading(fork_points=[-1]),
    _message(kind=8),
    _message(text="\ud800"),
    _message(time=-(10**18)),
    _message(origin=-1),
    _message(result=["Bash", "ok", 0]),
    _message(call=["Edit", "edit", [], None, [0, -1, 2, 3]]),
]


def test_an_invalid_push_is_refused_and_stores_nothing(ana):
    for change in _INVALID:
        status, message = ana.post("/team/v1/write", PART | change).refusal
        assert (status, "not a valid push" in message) == (400, True), (f"{change!r:.200}", message)
    assert ana.post("/team/v1/forget", {"ids": ["x"] * 101}).status == 400
    assert ana.post("/team/v1/write", "[").status == 400
    assert ana.copies == {}
