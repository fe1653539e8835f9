import io
import os
import sys
from types import SimpleNamespace

import pytest

from chatvault.cli.main import main


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on PATH, so that no agent of this machine is found. The working directory is an empty project."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("ORIGINAL_PATH", os.environ["PATH"])
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return folder


@pytest.fixture
def stand_in(programs):
    """Makes a program from Python code."""
    if os.name == "nt":
        pytest.skip("stand-in programs start with #!")

    def make(name, code, folder=programs):
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / name).write_text(f"#!{sys.executable}\n{code}\n")
        path.chmod(0o755)
        return path

    return make


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process."""

    def run(*words, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def setup(run):
    return lambda *words: run("setup", "--yes", "--no-index", "--no-archive", *words)


@pytest.fixture
def put(home):
    def put(name, content):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return put
