"""`balance_datacenters` on a server and three nodes, all real processes."""

from collections import Counter

from tests.cli.helpers import job_text
from tests.support.cluster import Cluster
from tests.support.waiting import until

JOB = job_text(
    "web",
    job='datacenters = ["dc*"]',
    group="count = 4\n balance_datacenters = true",
    task="resources {\n cpu = 10\n memory = 10\n}",
)


def test_a_lost_datacenters_extra_moves_and_its_share_returns_with_it(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(1)
        started = [
            cluster.start_node(name, top=f'datacenter = "{name}"', wait=False)
            for name in ("dc1", "dc2", "dc3")
        ]
        agents = {cluster.node_id(each): each for each in started}

        def shares():
            return Counter(each.node_id for each in cluster.allocs("web", "running") if each.live)

        def settles_at(*expected):
            until(lambda: sorted(shares().values()) == list(expected), f"shares of {expected}")

        cluster.cli("job", "run", "-detach", "-", stdin=JOB)
        settles_at(1, 1, 2)
        lost = agents[shares().most_common(1)[0][0]]
        lost.power_off()
        settles_at(1, 2)
        assert f"waiting to place 1 in {lost.name}" in cluster.cli("job", "explain", "web").stdout

        lost.start()
        settles_at(1, 1, 2)
        assert shares()[cluster.node_id(lost)] == 1
