import pytest

from tests.client.harness import running_cluster


@pytest.fixture
async def bare_cluster(tmp_path):
    """A server with no agent yet."""
    async with running_cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
async def cluster(bare_cluster):
    bare_cluster.agent = await bare_cluster.add_agent()
    return bare_cluster
