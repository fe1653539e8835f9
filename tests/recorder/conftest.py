import pytest

from chatvault import Vault


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    return folder


@pytest.fixture
def vault():
    with Vault() as opened:
        yield opened
