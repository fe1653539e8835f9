import pytest
from clusters import cluster, opensearch_url, shared_settings, team_settings  # noqa: F401
from mirror import Mirror


@pytest.fixture
def vault(shared_settings):  # noqa: F811
    """In this folder, the scratch home is answered for by the cluster."""
    with Mirror(shared_settings) as opened:
        yield opened
