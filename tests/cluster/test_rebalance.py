"""`steppe rebalance` on servers and nodes that are all real processes."""

import re
from collections import Counter

from tests.cli.helpers import job_text, read_json
from tests.support.cluster import Cluster
from tests.support.waiting import until

SMALL = "resources {\n cpu = 10\n memory = 10\n}"


def web(count, script="sleep 600", migrate='min_healthy_time = "50ms"'):
    return job_text("web", script, group=f"count = {count}\n migrate {{\n{migrate}\n}}", task=SMALL)


def running(cluster):
    return [each for each in cluster.allocs("web", "running") if each.live]


def shares(cluster):
    return sorted(Counter(each.node_id for each in running(cluster)).values())


def bunch(cluster, job, *late_nodes):
    cluster.start_node("a")
    cluster.cli("job", "run", "-", stdin=job)
    for agent in [cluster.start_node(name, wait=False) for name in late_nodes]:
        cluster.node_id(agent)


def test_a_rebalance_outlasts_its_leader(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(3, grace="20s")
        bunch(cluster, web(3, migrate='min_healthy_time = "2s"'), "b", "c")
        started = cluster.cli("rebalance", "-yes", "-detach", "web").stdout
        (rebalance_id,) = re.findall(r"Rebalance (\d+) is running", started)
        until(lambda: len(cluster.allocs("web")) == 4, "the first replacement")
        cluster.leader().kill()

        followed = cluster.cli("rebalance", "-monitor", rebalance_id).stdout
        assert f"Rebalance {rebalance_id} is complete: 2 of 2 moves made." in followed
        assert shares(cluster) == [1, 1, 1]
        everything = {each.id: each for each in cluster.allocs("web")}
        assert len(everything) == 5
        for new in filter(lambda each: each.previous_id, everything.values()):
            assert new.health_time < everything[new.previous_id].task_states["t"].finished_at
        assert "No move would improve" in cluster.cli("rebalance", "-yes").stdout

        assert "1 of 1 moves made" in cluster.cli("rebalance", "-compact", "-yes").stdout
        assert shares(cluster) == [1, 2]


def test_a_replacement_that_fails_leaves_the_old_allocation_running(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(1)
        policy = 'min_healthy_time = "1s"\n healthy_deadline = "3s"'
        bunch(cluster, web(2, 'test "${node.unique.name}" = a && sleep 600', policy), "b")
        before = {each.id for each in running(cluster)}
        shown = cluster.cli("rebalance", "-yes", "web", rc=2).stdout
        assert "failed: the replacement did not become healthy; the old one runs" in shown
        assert {each.id for each in running(cluster)} == before


def test_a_job_that_asks_for_it_is_kept_balanced(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(1)
        policy = 'min_healthy_time = "50ms"\n rebalance = true\n rebalance_delay = "1s"'
        bunch(cluster, web(2, migrate=policy), "b")

        def ended():
            found = read_json(cluster, "rebalance", "-list")
            return [each for each in found if each["Status"] != "running"]

        (only,) = until(ended, "a rebalance")
        assert (only["Automatic"], only["Status"], shares(cluster)) == (True, "complete", [1, 1])
