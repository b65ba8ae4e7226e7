import pytest

import steppe
from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("sdk")) as started:
        started.start_dev()
        yield started


@pytest.fixture
def address(cluster):
    return cluster.servers[0].rpc


@pytest.fixture
def client(address):
    with steppe.Client(address) as connected:
        yield connected
