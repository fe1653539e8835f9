import argparse
import json
import os
import subprocess
import sys
import tempfile

import pytest

from chatvault import Vault
from chatvault.bench import command, display, processes, report, runner
from chatvault.bench.synthetic.history import MB, generate
from chatvault.bench.timing import percentile
from chatvault.errors import VaultError


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs the command with little effort, and sees that it leaves nothing behind."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(runner, "effort_for", lambda work: runner.Effort(queries_per_kind=2, rounds=1))

    def run(*arguments):
        parser = argparse.ArgumentParser()
        command.define(parser)
        environment = dict(os.environ)
        code = command.run(parser.parse_args(arguments))
        assert list(scratch.iterdir()) == []
        assert dict(os.environ) == environment
        return code, *capsys.readouterr()

    return run


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_run_reports_every_figure_and_ignores_the_users_settings(bench, home, monkeypatch):
    (home / ".chatvault").mkdir()
    (home / ".chatvault" / "config.toml").write_text("not toml")
    monkeypatch.setenv("CHATVAULT_SORT", "nonsense")
    before = stamps(home)
    code, output, errors = bench("--size", "1", "--json")
    result = json.loads(output)
    assert (code, errors, result["wrongAnswers"], result["targets"]) == (0, "", [], {})
    assert result["figures"].keys() == report.FIGURES.keys()
    timed = [row["group"] for row in result["latencies"] if row["kind"] == "overall"]
    assert timed[:3] == ["any", "all", "phrase"]
    assert len(timed) == 10
    assert {report.TARGETS[f"{tool}.p95Ms"] for tool in timed[3:]} == {100}
    assert stamps(home) == before


def test_a_wrong_answer_fails_the_run(bench, monkeypatch):
    honest = Vault.call

    def forgetful(vault, tool, arguments):
        answer = honest(vault, tool, arguments)
        return answer | {"results": []} if arguments.get("match_mode") == "all" else answer

    monkeypatch.setattr(Vault, "call", forgetful)
    code, output, errors = bench("--size", "1", "--format", "corpus")
    assert code == 1
    assert "wrong answer: 'qxalder' in mode all" in errors
    assert "First index" in output


def test_mine_changes_nothing_and_prints_none_of_the_history(bench, home):
    generate(str(home / ".claude"), MB // 2)
    (home / ".chatvault" / "corpus").mkdir(parents=True)
    for day, word in (("01", "aardvark"), ("02", "pangolin")):
        messages = [{"role": "user", "text": f"the {word} is a private matter of mine"}] * 200
        chat = {"id": "twice", "platform": "claude", "title": word, "updatedAt": f"2025-01-{day}", "messages": messages}
        (home / ".chatvault" / "corpus" / f"{day}.json").write_text(json.dumps(chat))
    before = stamps(home)
    code, output, errors = bench("--mine")
    assert (code, errors) == (0, "")
    assert "30 answers checked, none wrong" in output
    assert not any(word in output for word in ("aardvark", "pangolin", "/home/dev", "new message"))
    assert stamps(home) == before


@pytest.mark.parametrize(
    ("arguments", "expected_code", "complaint"),
    [
        (["--mine"], 1, "found no history"),
        (["--mine", "--size", "5"], 2, "neither --size nor --format"),
        (["--size", "1000000000000"], 1, "MB free"),
    ],
)
def test_a_run_that_cannot_start_says_why(bench, arguments, expected_code, complaint):
    code, output, errors = bench(*arguments)
    assert (code, output) == (expected_code, "")
    assert complaint in errors


def test_targets_are_shown_for_their_workload_alone(capsys):
    assert report.targets_for(report.Subject("corpus", 0, 1000 * MB, 1, 1)) == {}
    subject = report.Subject("claude-code", 0, 1003 * MB, 1, 1)
    figures = {"indexSeconds": 21.0, "indexPeakMb": 300.0}
    latencies = [report.Latency("any", report.OVERALL, 400, 7, 3.0, 51.0)]
    display.print_tables(
        report.Report(subject, report.this_machine(), figures, latencies, report.targets_for(subject), 1, [])
    )
    output = capsys.readouterr().out
    assert all(cell in output for cell in ("20 MISSED", "500 met", "10/50 MISSED"))


def test_peak_memory_counts_worker_processes():
    worker = "import time; held = b'x' * 150_000_000; time.sleep(0.5)"
    run = processes.watched_run(
        "a test", ["-c", f"import subprocess as s, sys; s.run([sys.executable, '-c', {worker!r}])"]
    )
    assert run.peak_bytes > 150 * MB


def test_a_failing_child_is_reported():
    with pytest.raises(VaultError, match="indexing ended with exit code 1:\nno luck"):
        processes.watched_run("indexing", ["-c", "raise SystemExit('no luck')"])


def test_percentiles_are_by_nearest_rank():
    assert [percentile(range(40, 0, -1), share) for share in (0.5, 0.95)] == [20, 38]


def test_the_command_is_cheap_to_import():
    code = "import sys, chatvault.bench.command; print({'numpy', 'rich', 'psutil', 'mcp'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_a_setting_flag_is_refused_rather_than_ignored():
    arguments = [sys.executable, "-m", "chatvault", "--sources", "none", "bench", "--mine"]
    run = subprocess.run(arguments, capture_output=True, text=True)
    assert run.returncode == 2
    assert "--sources does not apply" in run.stderr
