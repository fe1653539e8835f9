import pytest

from chatvault import Vault


@pytest.fixture
def vault():
    with Vault() as opened:
        yield opened
