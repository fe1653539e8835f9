import pytest

from chatvault import Vault


@pytest.fixture
def corpus(home):
    return home / ".chatvault" / "corpus"


@pytest.fixture
def vault():
    """The default vault of the scratch home: its corpus and its Claude Code logs."""
    with Vault() as opened:
        yield opened
