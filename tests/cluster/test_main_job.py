"""Three servers and two nodes, as processes, run job files and survive losses."""

import re

import psutil

from tests.support.cluster import Cluster, fetch
from tests.support.needs import ROOT
from tests.support.waiting import until

EXAMPLES = ROOT / "examples"


def page_of(allocation):
    (port,) = allocation.grant.ports
    return until(lambda: fetch(f"http://{port.host_ip}:{port.value}/"), "the service's page")


def task_pids(agent):
    """The first process of each task that runs on the agent's node."""
    found = {}
    for process in agent.descendants():
        try:
            alloc_id = process.environ().get("NOMAD_ALLOC_ID")
            if alloc_id and "NOMAD_ALLOC_ID" not in process.parent().environ():
                found[alloc_id] = process.pid
        except psutil.NoSuchProcess:
            continue
    return found


def test_jobs_run_and_outlive_the_leader_a_node_and_then_every_server(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(3)
        agents = [cluster.start_node(name) for name in ("node1", "node2")]
        by_id = {cluster.node_id(agent): agent for agent in agents}
        for name, server in zip(("web", "batch", "system"), cluster.servers, strict=True):
            cluster.cli("job", "run", EXAMPLES / f"{name}.nomad.hcl", via=server)

        (web,) = cluster.wait("web", "running")
        assert page_of(web) == "Hello from web.web[0] on Steppe\n"
        cluster.wait("batch", "complete")
        for server in cluster.servers:
            assert (
                cluster.cli("alloc", "logs", "-job", "batch", via=server).stdout == "sum = 5050\n"
            )
        assert {each.node_id for each in cluster.wait("system", "running", 2)} == set(by_id)
        pids = [task_pids(agent) for agent in agents]
        assert sum(map(len, pids)) == 3

        leader = cluster.leader()
        leader.kill()
        cluster.cli("job", "run", "-detach", "-var", "limit=10", EXAMPLES / "batch.nomad.hcl")
        second = cluster.wait("batch", "complete", 2)[-1]
        assert cluster.cli("alloc", "logs", second.id).stdout == "sum = 55\n"
        assert [task_pids(agent) for agent in agents] == pids
        members = cluster.cli("server", "members").stdout
        assert re.search(rf"{leader.name}\b.*\bfailed", members), members

        by_id.pop(web.node_id).power_off()
        cluster.wait("web", "lost")
        (moved,) = cluster.wait("web", "running")
        assert [moved.node_id] == list(by_id)
        assert page_of(moved) == "Hello from web.web[0] on Steppe\n"

        survivor = by_id[moved.node_id]
        pids = task_pids(survivor)
        for server in cluster.servers:
            server.kill()
        assert page_of(moved)
        for server in cluster.servers:
            server.start()
        cluster.leader()
        until(lambda: cluster.cli("alloc", "logs", moved.id, rc=None).returncode == 0, "the node")
        assert [each.id for each in cluster.wait("web", "running")] == [moved.id]
        assert task_pids(survivor) == pids
