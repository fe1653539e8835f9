import pytest


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    return folder
