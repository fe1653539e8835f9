def test_an_administrator_enables_one_person_s_memory(administer, ana, ben, word):
    ana.call("save_memory", text=word)
    (memory,) = ana.post("/api/memories", {}).json["memories"]
    assert ana.post("/api/review", {"id": memory["id"], "action": "enable", "seen": word}).status == 400
    assert word not in str(ana.call("list_memories"))
    assert word in administer("memory", "--person", ana.name)
    administer("memory", "enable", memory["id"], "--person", ben.name, code=1)
    administer("memory", "enable", memory["id"], "--person", ana.name)
    assert [word in str(person.call("list_memories", 1)) for person in (ana, ben)] == [True, False]
