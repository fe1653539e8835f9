import json
import shutil

import pytest
from histories import append, assistant, chatvault, user, write_log

from chatvault import Vault


def result(*words):
    done = chatvault("sources", *map(str, words), "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_folder_is_added_listed_and_removed(home, tmp_path):
    assert "chatvault sources" in chatvault("list").stdout
    write_log(tmp_path / "laptop", "s", user("Hello"))
    folder = tmp_path / "laptop" / ".claude"
    assert chatvault("sources", "add", "claude-code", str(folder)).stdout.endswith(": 1 conversation.\n")
    assert not result("add", "claude-code", f"{folder}/")["changed"]
    listing = result()
    place = {"kind": "claude-code", "path": str(folder), "added": True}
    assert listing["found"] == [place | {"conversations": 1, "repeated": 0}]
    assert {"kind": "claude-code", "path": str(home / ".claude"), "added": False} in listing["empty"]
    found, _, missing = chatvault("sources").stdout.partition("Nothing found")
    assert (str(folder) in found, "aider" in missing) == (True, True)
    assert result("remove", "claude-code", folder)["paths"] == [str(folder)]
    assert result()["found"] == []


def test_adding_warns_of_an_empty_folder_and_a_kind_that_is_off(tmp_path):
    assert ".aider.chat.history.md" in result("add", "aider", tmp_path)["notes"][0]
    assert "switched off" in result("add", "claude-code", tmp_path, "--sources", "aider")["notes"][0]
    assert "claude-code" in result("--sources", "aider")["off"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["add", "claud", "."], 2, "claude-code"),
        (["add", "aider"], 2, "PATH"),
        (["add", "aider", "missing"], 1, "existing folder"),
        (["add", "aider", ".", "--read-only"], 1, "CHATVAULT_READ_ONLY"),
        (["remove", "aider", "."], 1, "was not added"),
    ],
)
def test_a_bad_change_is_refused(home, words, code, message):
    done = chatvault("sources", *words, cwd=home)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert not (home / ".chatvault" / "sources.json").exists()


@pytest.mark.parametrize("action", ["add", "remove"])
def test_a_list_that_does_not_parse_is_never_overwritten(home, action):
    (file := home / ".chatvault" / "sources.json").parent.mkdir()
    file.write_text('[{"kind": "aider",')
    done = chatvault("sources", action, "aider", str(home))
    assert (done.returncode, str(file) in done.stderr) == (1, True)
    assert file.read_text() == '[{"kind": "aider",'


def test_a_copy_warns_only_where_it_holds_text_that_is_lost(home, tmp_path):
    write_log(home, "same", user("Hello"))
    grown = write_log(home, "grown", user("Hello again", at="2026-01-01T00:00:00Z"))
    shutil.copytree(home / ".claude", copy := tmp_path / "copy")
    append(grown, assistant("Later", at="2026-01-03T00:00:00Z"))
    assert result("add", "claude-code", copy) == {
        "kind": "claude-code",
        "paths": [str(copy)],
        "changed": True,
        "conversations": 2,
    }
    with Vault() as vault:
        reply = vault.search_conversations("hello")
        assert (reply["total"], reply.get("notes"), vault.get_conversation("grown").get("notes")) == (2, None, None)
        assert [problem["kind"] for problem in vault.corpus_status()["problems"]] == ["duplicate"] * 2
        append(copy / grown.relative_to(home / ".claude"), assistant("Elsewhere", at="2026-01-02T00:00:00Z"))
        assert vault.search_conversations("hello")["notes"][0].startswith("1 file lost to a newer one")
