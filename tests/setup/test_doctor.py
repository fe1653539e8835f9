import json
import os
import shlex
import shutil
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest
from histories import user, write_log

from chatvault.cli.setup.probe import probe
from chatvault.errors import VaultError


@pytest.fixture
def doctor(run):
    """The findings of one level. Every run also checks the exit code, and that each finding has its fix."""

    def doctor(level="problem", *words):
        result = run("doctor", "--json", *words)
        findings = json.loads(result.out)["findings"]
        assert result.code == any(finding["level"] == "problem" for finding in findings)
        assert all("fix" in finding for finding in findings if finding["level"] != "ok")
        return [f"{it['subject']}: {it['text']} → {it.get('fix')}" for it in findings if it["level"] == level]

    return doctor


def aged(path, days):
    os.utime(path, (time.time() - days * 86_400,) * 2)


def test_after_setup_the_real_server_answers_and_all_is_well(home, run):
    write_log(home, "s1", user("hello"))
    run("setup", "--yes", "--hooks")
    result = run("doctor")
    assert result.code == 0
    for part in (
        "claude-code 1",
        "starts in",
        "SessionStart, PostToolUseFailure, PostToolUse, SessionEnd",
        "No problems.",
    ):
        assert part in result.out


def test_a_program_that_has_moved_is_found_and_the_fix_mends_it(home, put, setup, doctor, stand_in, monkeypatch):
    (home / ".claude").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", [str(old := stand_in("chatvault", "", home / "old"))])
        setup("--hooks")
    old.unlink()
    server, hooks = doctor()
    assert f"{old} was not found" in server
    assert f"{old} was not found" in hooks
    setup(*shlex.split(server.partition("→ chatvault setup")[2]))
    assert doctor() == []


@pytest.mark.parametrize("settings", [".cursor/mcp.json", ".config/opencode/opencode.json"])
def test_the_entry_s_own_variables_reach_the_server(put, setup, doctor, settings):
    path = put(settings, "{}")
    setup("--sources=codex")
    path.write_text(path.read_text().replace('"codex"', '"kodex"'))
    (problem,) = doctor()
    assert "unknown source 'kodex'" in problem


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('Welcome!'); input()", "not MCP: 'Welcome!'"),
        ("raise SystemExit('no licence')", "ended with code 1: no licence"),
        ("""print('{"id": "initialize", "error": {}}'); input()""", "not as chatvault does"),
    ],
)
def test_a_server_that_misbehaves_is_named(put, stand_in, doctor, code, cause):
    put(".cursor/mcp.json", json.dumps({"mcpServers": {"chatvault": {"command": str(stand_in("server", code))}}}))
    (problem,) = doctor()
    assert cause in problem


def test_a_program_in_the_working_directory_is_not_started(put, stand_in, doctor, monkeypatch):
    stand_in("chatvault", "raise SystemExit('posing')", Path.cwd())
    put(".cursor/mcp.json", json.dumps({"mcpServers": {"chatvault": {"command": "chatvault", "cwd": os.getcwd()}}}))
    monkeypatch.setenv("PATH", os.curdir)  # where Windows always looks first
    (problem,) = doctor()
    assert "chatvault was not found" in problem


@pytest.mark.parametrize(
    ("rules", "is_trusted"),
    [
        ({}, False),
        ({"..": "TRUST_FOLDER"}, True),
        ({"../other": "TRUST_PARENT"}, True),
        ({"..": "TRUST_FOLDER", ".": "DO_NOT_TRUST"}, False),
    ],
)
def test_gemini_starts_no_server_in_a_folder_that_it_does_not_trust(put, setup, doctor, rules, is_trusted):
    put(".gemini/trustedFolders.json", json.dumps({os.path.abspath(path): rule for path, rule in rules.items()}))
    setup()
    assert any("not a trusted folder" in note for note in doctor("note")) != is_trusted


def test_a_client_that_keeps_the_cluster_s_address_from_its_server(put, setup, doctor, monkeypatch):
    put(".gemini/settings.json", "{}")
    setup()
    with socket.create_server(("127.0.0.1", 0)) as cluster:
        monkeypatch.setenv("CHATVAULT_OPENSEARCH_URL", f"https://ann:made-up@127.0.0.1:{cluster.getsockname()[1]}")
        (problem,) = doctor()
    assert problem.startswith("Gemini CLI: does not pass on CHATVAULT_OPENSEARCH_URL")
    assert "made-up" not in problem


def test_codex_s_short_wait_and_hooks_that_are_not_approved_are_noted(put, setup, doctor):
    path = put(".codex/config.toml", "")
    setup("--hooks")
    path.write_text(path.read_text().replace("mcp_optional_startup_grace_ms = 10000", ""))
    wait, hooks = (note for note in doctor("note") if note.startswith("Codex"))
    assert ("mcp_optional_startup_grace_ms" in wait, "until you approve" in hooks) == (True, True)
    with path.open("a") as file:
        for event in ("session_start", "post_tool_use", "session_end"):
            file.write(f"[hooks.state.'{path.with_name('hooks.json')}:{event}:0:0']\ntrusted_hash = 'sha256:0'\n")
    setup()
    assert [note for note in doctor("note") if note.startswith("Codex")] == []


def test_a_silent_server_is_ended(home):
    before = psutil.Process().children()
    with pytest.raises(VaultError, match="did not answer initialize"):
        probe([sys.executable, "-c", "import time; time.sleep(600)"], os.environ, str(home), timeout=0.1)
    assert psutil.Process().children() == before


def test_broken_files_are_each_named(put, doctor):
    put(".cursor/mcp.json", "{")
    put(".chatvault/corpus/bad.json", "{")
    put(".chatvault/corpus/memories.json", "[")
    problems = doctor("problem", "--cache-dir", put("file", "") / "cache")
    assert [problem.partition(":")[0] for problem in problems] == ["Sources", "Memories", "Cache", "Cursor"]
    put(".chatvault/config.toml", "typo = 1")
    assert [problem.partition(":")[0] for problem in doctor()] == ["Settings", "Cursor"]


@pytest.mark.skipif(os.name == "nt", reason="needs modes")
def test_an_archive_that_others_can_read(home, run, doctor):
    write_log(home, "s1", user("hello"))
    run("archive", "on")
    for path in (archive := home / ".chatvault/archive", *archive.rglob("*")):
        path.chmod(0o755)
    (problem,) = doctor()
    assert problem.endswith(f"chmod 700 {archive}")
    archive.chmod(0o700)
    assert doctor() == []


@pytest.mark.usefixtures("archive_off")
def test_sessions_about_to_be_deleted_are_a_problem_until_they_are_archived(home, put, run, doctor):
    for name, days in {"young": 1, "middle": 20, "old": 25}.items():
        aged(write_log(home, name, user(name)), days)
    assert "Claude Code deletes 1 session" in doctor()[0]
    put(".claude/settings.json", '{"cleanupPeriodDays": 365}')
    assert doctor() == []
    put(".claude/settings.json", '{"cleanupPeriodDays": 14}')
    assert "Claude Code deletes 2 sessions" in doctor()[0]
    run("archive", "on")
    assert doctor() == []


def test_claude_code_spares_the_sessions_of_its_desktop_app(home, put, run, doctor):
    run("archive", "off")
    aged(write_log(home, "old", user("hello", entrypoint="claude-desktop"), user("more", entrypoint="cli")), 40)
    assert doctor() == []
    put(".claude/settings.json", '{"desktopSessionCleanupPeriodDays": 45}')
    assert "Claude Code deletes 1 session" in doctor()[0]


def test_a_copy_in_an_added_folder_is_not_the_agent_s_to_delete(home, run, doctor):
    aged(write_log(home, "old", user("hello")), 40)
    run("sources", "add", "claude-code", shutil.move(home / ".claude", home / ".claude-copy"))
    assert doctor() == []


@pytest.mark.parametrize(
    ("rules", "count"), [({}, 1), ({"enabled": False}, 0), ({"maxAge": "1w"}, 3), ({"maxAge": "9m", "maxCount": 2}, 2)]
)
@pytest.mark.usefixtures("archive_off")
def test_gemini_s_retention(put, doctor, rules, count):
    put(".gemini/settings.json", json.dumps({"general": {"sessionRetention": rules}}))
    for days in (1, 2, 28):
        chat = {"sessionId": f"s{days}", "messages": [{"id": "m", "type": "user", "content": f"hello {days}"}]}
        aged(put(f".gemini/tmp/app/chats/session-s{days}.json", json.dumps(chat)), days)
    assert [f"Gemini CLI deletes {count} " in problem for problem in doctor()] == [True] * bool(count)
