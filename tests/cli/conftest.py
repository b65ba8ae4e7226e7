import pytest

from tests.cli.helpers import QuickCluster

ROOMY = "client {\n cpu_total_compute = 100000\n memory_total_mb = 100000\n}"


@pytest.fixture(scope="package")
def dev(tmp_path_factory):
    """One dev agent for the tests that leave its node as they found it."""
    with QuickCluster(tmp_path_factory.mktemp("dev")) as cluster:
        cluster.start_dev(ROOMY)
        yield cluster


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    """So that the commands that run in this process must join their lists."""
    monkeypatch.setattr("steppe_wire.pages.PAGE_ROWS", 2)
