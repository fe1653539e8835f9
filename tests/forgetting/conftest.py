import pytest
from mcp_client import gate, history, serve

from chatvault.cli.main import main

__all__ = ["gate", "history", "serve"]


@pytest.fixture
def run(capsys):
    """Runs a command, checks its exit code, and returns all that it printed."""

    def run(*words, code=0):
        got = main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert got == code, printed
        return printed

    return run


@pytest.fixture
def forget(run):
    return lambda *words, code=0: run("forget", "--yes", *words, code=code)
