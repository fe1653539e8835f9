import json

from chatvault.store.memories import enable_memories


def test_the_resource_gives_the_enabled_memories_only(serve, history):
    server, uri = serve(), "chatvault://memories"
    kept, _ = (server.call("save_memory", text=text) for text in ("Prefers pytest", "Not reviewed"))
    enable_memories(str(history.corpus), [kept["id"]])
    assert uri in [resource["uri"] for resource in server.request("resources/list")["result"]["resources"]]
    listed = json.loads(server.request("resources/read", uri=uri)["result"]["contents"][0]["text"])
    assert listed == server.call("list_memories")
    assert [memory["text"] for memory in listed["memories"]] == ["Prefers pytest"]
