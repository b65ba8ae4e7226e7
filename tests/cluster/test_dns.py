"""A caller that finds a service by DNS, on three servers and two nodes with default delays."""

import json
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import dns.resolver
import pytest

from tests.support.cluster import Cluster, fetch
from tests.support.dig import dig, needs_dig
from tests.support.ports import free_port
from tests.support.waiting import until

pytestmark = needs_dig

SHOP = "shop.service.steppe"
JOB = """
job "shop" {{
  group "app" {{
    update {{ min_healthy_time = "100ms" }}
    migrate {{ min_healthy_time = "100ms" }}
    count = 2
    network {{
      port "http" {{}}
    }}
    service {{
      name     = "shop"
      provider = "nomad"
      port     = "http"
      tags     = ["{release}"]
      check {{
        type     = "tcp"
        interval = "1s"
        timeout  = "10s"
      }}
    }}
    task "server" {{
      driver = "raw_exec"
      env {{ RELEASE = "{release}" }}
      config {{
        command = {python}
        args    = ["-S", "-m", "http.server", "-b", "127.0.0.1", "${{NOMAD_PORT_http}}"]
      }}
      resources {{ memory = 64 }}
    }}
  }}
}}
"""


def deploy(cluster, release):
    cluster.cli(
        "job", "run", "-", stdin=JOB.format(release=release, python=json.dumps(sys.executable))
    )


def dns_block(port):
    return f"dns {{\n enabled = true\n port = {port}\n}}"


def is_unsure(port):
    return dig(port, f"new{time.time_ns()}.service.steppe").status == "SERVFAIL"


@contextmanager
def steady_load(port):
    """A caller that keeps each answer for its TTL. Yields whether each request succeeded."""
    resolver = dns.resolver.Resolver(configure=False)
    resolver.nameservers, resolver.port = ["127.0.0.1"], port
    resolver.cache, resolver.timeout, resolver.lifetime = dns.resolver.Cache(), 10, 10
    outcomes, done = [], Event()

    def call():
        while not done.wait(0.05):
            for record in resolver.resolve(SHOP, "SRV"):
                (address,) = resolver.resolve(record.target, "A")
                outcomes.append(fetch(f"http://{address}:{record.port}/") is not None)

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(call)
        try:
            yield outcomes
        finally:
            done.set()
        calling.result()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The cluster, and each agent's DNS port."""
    with Cluster(tmp_path_factory.mktemp("dns")) as cluster:
        ports = {}
        for agent in cluster.start_servers(grace="60s"):
            ports[agent] = free_port()
        for name in ("east", "west"):
            port = free_port()
            ports[cluster.start_node(name, top=dns_block(port))] = port
        deploy(cluster, "one")
        yield cluster, ports


def test_no_request_fails_through_an_update_a_drain_and_a_killed_leader(site):
    cluster, ports = site
    east, west = cluster.nodes
    with steady_load(ports[east]) as outcomes:
        deploy(cluster, "two")
        leader = cluster.leader()
        leader.kill()
        cluster.leader()
        cluster.cli("node", "drain", "-enable", "-yes", cluster.node_id(west))
        leader.start()
        cluster.leader()
    assert len(outcomes) > 50
    assert outcomes.count(False) == 0
    assert len(dig(ports[west], f"two.{SHOP}", "SRV").answer) == 2
    assert dig(ports[west], f"one.{SHOP}", "SRV").status == "NXDOMAIN"


def test_a_server_and_a_node_answer_with_no_leader_and_the_node_with_no_server(site):
    cluster, ports = site
    last, *others = cluster.servers
    node = cluster.nodes[0]
    expected = dig(ports[node], SHOP, "SRV").data
    assert len(expected) == 2
    last.kill()
    cluster.configure_server(last, 3, top=dns_block(ports[last]), grace="60s").start()
    until(lambda: dig(ports[last], SHOP), "its DNS port")
    until(lambda: dig(ports[last], SHOP, "SRV").data == expected, "the server's answer")
    for each in others:
        each.kill()
    until(lambda: is_unsure(ports[last]), "no leader")
    assert [dig(ports[each], SHOP, "SRV").data for each in (last, node)] == [expected] * 2
    last.process.send_signal(signal.SIGSTOP)
    until(lambda: is_unsure(ports[node]), "no server")
    assert dig(ports[node], SHOP, "SRV").data == expected
    last.process.send_signal(signal.SIGCONT)
    for each in others:
        each.start()
    until(lambda: dig(ports[node], "nobody.service.steppe").status == "NXDOMAIN", "a leader")
