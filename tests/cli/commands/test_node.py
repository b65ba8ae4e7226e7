import re

import pytest

from tests.cli.helpers import QuickCluster, one_sentence, read_json, run_job


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with QuickCluster(tmp_path_factory.mktemp("nodes")) as started:
        started.start_dev()
        yield started


def test_status_by_name_prefix_or_self(cluster):
    node_id = cluster.cli("node", "status", "-quiet").stdout.strip()
    assert re.search(rf"{node_id[:8]} +default +dc1 +dev", cluster.cli("node", "status").stdout)
    for name in ("dev", node_id[:4], "-self"):
        assert read_json(cluster, "node", "status", name)["ID"] == node_id
    shown = cluster.cli("node", "status", "-verbose", "dev").stdout
    assert "Host Resource Utilization" in shown
    assert re.search(r"kernel\.name += linux", shown)


def test_a_system_job_follows_meta(cluster):
    rule = 'constraint {\n attribute = "${meta.rack}"\n value = "a"\n}'
    run_job(cluster, "racked", "-detach", kind="system", job=rule)
    cluster.cli("node", "meta", "apply", "rack=a")
    cluster.wait("racked", "running")
    assert read_json(cluster, "node", "meta", "read")["Dynamic"] == {"rack": "a"}
    cluster.cli("node", "meta", "apply", "-node-id", "dev", "-unset", "rack")
    cluster.wait("racked", "complete")


def test_a_drain_returns_once_the_tasks_have_ended(cluster):
    run_job(cluster, "tenant", group="migrate { stop_first = true }")  # there is no other node
    assert "Drain complete" in cluster.cli("node", "drain", "-enable", "-m", "why", "dev").stdout
    assert cluster.allocs("tenant")[0].ended
    node = read_json(cluster, "node", "status", "dev")
    assert (node["SchedulingEligibility"], node["LastDrain"]["Meta"]) == (
        "ineligible",
        {"message": "why"},
    )
    assert "No nodes were eligible" in cluster.cli("job", "status", "tenant").stdout
    cluster.cli("node", "eligibility", "-enable", "dev")
    cluster.wait("tenant", "running")


def test_pools(cluster):
    cluster.cli("node", "pool", "apply", "-", stdin='node_pool "gpu" { description = "fast" }')
    assert re.search("gpu +fast", cluster.cli("node", "pool", "list").stdout)
    assert read_json(cluster, "node", "pool", "nodes", "gpu") == []
    assert "dev" in cluster.cli("node", "pool", "nodes", "default").stdout
    cluster.cli("node", "pool", "delete", "gpu")
    one_sentence(cluster.cli("node", "pool", "info", "gpu", rc=1))
