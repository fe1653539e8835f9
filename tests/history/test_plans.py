import json

from histories import assistant, found, tool_use, user, write_log

from chatvault import Vault

PLAN = "# Cache the tokens\n\n- [ ] Rotate the signing keys\n" + "A step.\n" * 3000


def write_plan(folder, name="brave-fox", text=PLAN):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text, encoding="utf-8")


def test_a_plan_is_found_and_read_but_is_no_conversation(home, vault):
    write_plan(home / ".claude" / "plans")
    reply = vault.search_plans("rotating key")
    (plan,) = reply["results"]
    assert (plan["id"], plan["title"]) == ("claude-code:plans/brave-fox", "Cache the tokens")
    assert "Rotate the signing keys" in plan["text"]
    assert vault.get_conversation(plan["id"])["messages"][0]["text"].splitlines() == PLAN.splitlines()
    assert reply["corpus"]["count"] == vault.corpus_status()["count"] == 0
    assert found(vault, "signing") == vault.list_recent()["conversations"] == []
    assert vault.conversation_inventory()["items"] == vault.list_recent_sessions()["results"] == []


def test_a_plan_is_linked_to_its_session_and_project(home, vault):
    for name in ("named", "written", "alone"):
        write_plan(home / ".claude" / "plans", name)
    write_log(home, "a", user("Plan"), tool_use("ExitPlanMode", {"plan": "x"}, slug="named"))
    write_log(home, "b", tool_use("Write", {"file_path": "/u/.claude/plans/written.md"}, cwd="/code/shop"))
    links = {plan["id"].rpartition("/")[2]: plan.get("session") for plan in vault.search_plans("keys")["results"]}
    assert links == {
        "named": {"id": "claude-code:a", "messageIndex": 1},
        "written": {"id": "claude-code:b", "messageIndex": 0},
        "alone": None,
    }
    reply = vault.search_plans("keys", project="shop")
    assert [plan["project"] for plan in reply["results"]] == ["/code/shop"]
    assert "left out" in reply["notes"][0]


def test_the_plan_of_an_excluded_project_is_not_shown(home, monkeypatch):
    monkeypatch.setenv("CHATVAULT_EXCLUDE_PROJECTS", "/code/client")
    for name in ("client", "shop"):
        write_plan(home / ".claude" / "plans", name)
        write_log(home, name, tool_use("Write", {"file_path": f"/u/.claude/plans/{name}.md"}, cwd=f"/code/{name}"))
    with Vault() as vault:
        reply = vault.search_plans("keys")
        assert [plan["id"] for plan in reply["results"]] == ["claude-code:plans/shop"]
        assert "Projects are excluded" in reply["notes"][0]
        assert vault.search_plans("okapi")["notes"] == reply["notes"]


def test_a_plan_that_changes_and_grows_is_read_anew(home, vault):
    write_plan(home / ".claude" / "plans", text=PLAN + "zebra\n" + PLAN)
    assert vault.search_plans("zebra")["results"]
    write_plan(home / ".claude" / "plans", text=PLAN + "okapi\n" + PLAN + "More.")
    vault.refresh()
    assert (len(vault.search_plans("zebra")["results"]), len(vault.search_plans("okapi")["results"])) == (0, 1)


def test_the_plans_directory_setting(home, vault):
    write_plan(home / "my-plans")
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text(json.dumps({"plansDirectory": "~/my-plans"}))
    assert vault.search_plans("keys")["results"][0]["path"] == str(home / "my-plans" / "brave-fox.md")
    (home / ".claude" / "settings.json").write_text('{"plansDirectory": ')
    vault.refresh()
    assert "plansDirectory cannot be read" in " ".join(vault.search_plans("keys")["notes"])


GIFTS = "# Plan: Gift cards\n\nKeep balances in the ledger table."
REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."


def present(plan):
    return tool_use("ExitPlanMode", {"allowedPrompts": [{"tool": "Bash"}], "plan": plan}, REFUSAL, failed=True)


def hand_over(plan):
    pointer = "If you need specific details from before exiting plan mode, read the full transcript at: /x.jsonl"
    return user(f"Implement the following plan:\n\n{plan}\n\n{pointer}")


def test_an_accepted_plan_leads_to_the_session_that_carried_it_out(home, vault):
    write_log(home, "design", user("Design gift cards"), present("# Plan: Gift cards\n\nA draft."), present(GIFTS))
    write_log(home, "build", hand_over(GIFTS), assistant("Done."))
    write_log(home, "dropped", user("Design coupons"), present("# Plan: Gift cards\n\nUse coupons instead."))
    link = {"id": "claude-code:build", "messageIndex": 0}
    ends = {own["id"]: own["outcome"] for own in vault.list_recent_sessions()["results"]}
    planned = {"messageIndex": 3, "text": "Gift cards", "state": "planned"}
    assert ends["claude-code:design"] == planned | {"carriedOutIn": link}
    assert ends["claude-code:dropped"] == planned | {"messageIndex": 1}
    assert vault.extract_compact_summary("design")["results"][0]["outcome"]["carriedOutIn"] == link
    (plan,) = vault.search_plans("ledger balances")["results"]
    assert (plan["title"], plan["text"], plan["carriedOutIn"]) == ("Gift cards", GIFTS, link)
    assert plan["session"] == {"id": "claude-code:design", "messageIndex": 3}
    assert len(vault.search_plans("gift cards")["results"]) == 2
    assert vault.search_plans("gift cards", project="elsewhere")["results"] == []


def test_a_plan_with_a_file_is_shown_as_the_file(home, vault):
    write_plan(home / ".claude" / "plans", text=GIFTS)
    write_log(home, "build", hand_over(GIFTS))
    (plan,) = vault.search_plans("ledger")["results"]
    assert (plan["id"], plan["carriedOutIn"]["id"]) == ("claude-code:plans/brave-fox", "claude-code:build")
