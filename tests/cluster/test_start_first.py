"""A service of one moves and is updated beside its old allocation, on a server and two nodes."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import Cluster, fetch
from tests.support.waiting import until

# It fails its check unless the file is empty or names it, and listens once there is no gate.
SERVER = """
import http.server, os, pathlib, sys, time

class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        only = pathlib.Path(sys.argv[1]).read_text()
        self.send_response(200 if only in ("", os.environ["NOMAD_ALLOC_ID"]) else 500)
        self.end_headers()
        self.wfile.write(sys.argv[2].encode())

while os.path.exists(sys.argv[1] + ".gate"):
    time.sleep(0.05)
address = os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])
http.server.HTTPServer(address, Page).serve_forever()
"""

JOB = """
job "shop" {{
  group "app" {{
    shutdown_delay = "100ms"
    update {{
      start_first      = true
      min_healthy_time = "100ms"
    }}
    migrate {{
      min_healthy_time = "100ms"
      healthy_deadline = "6s"
    }}
    reschedule {{
      attempts  = 0
      unlimited = false
    }}
    network {{
      port "http" {{}}
    }}
    service {{
      name     = "shop"
      provider = "nomad"
      port     = "http"
      check {{
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "10s"
      }}
    }}
    task "server" {{
      driver = "raw_exec"
      config {{
        command = {python}
        args    = ["-S", {script}, {only}, {version}]
      }}
      resources {{ memory = 64 }}
    }}
  }}
}}
"""


class Shop:
    def __init__(self, cluster):
        self.cluster = cluster
        self.only, self.script = cluster.folder / "only", cluster.folder / "server.py"
        self.only.write_text("")
        self.script.write_text(SERVER)
        self.run("one")

    def run(self, version, *flags):
        values = {"python": sys.executable, "script": self.script, "only": self.only}
        quoted = {name: json.dumps(str(value)) for name, value in values.items()}
        job = JOB.format(version=json.dumps(version), **quoted)
        self.cluster.cli("job", "run", *flags, "-", stdin=job)

    def live(self):
        return [each for each in self.cluster.allocs("shop") if each.live]

    def hold_back_replacements(self):
        (old,) = self.live()
        self.only.write_text(old.id)
        return old

    def pages(self):
        """Of the instances that are discovered, of which there must always be one."""
        found = json.loads(fetch(f"{self.cluster.servers[0].http}/v1/service/shop"))
        assert found
        return [fetch(f"http://{each['Address']}:{each['Port']}/") for each in found]

    def status(self):
        return self.cluster.cli("job", "status", "shop").stdout

    def serve_until_gone(self, old):
        def has_gone():
            assert any(self.pages())
            return old.id not in [it.id for it in self.cluster.allocs("shop") if not it.ended]

        until(has_gone, "the old allocation's end")


@pytest.fixture
def shop(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_servers(1, grace="60s")
        for agent in [cluster.start_node(name, wait=False) for name in ("east", "west")]:
            cluster.node_id(agent)
        yield Shop(cluster)


def test_a_drain_outlasts_a_failed_replacement_and_a_killed_server(shop):
    cluster, old = shop.cluster, shop.hold_back_replacements()
    cluster.cli("node", "drain", "-enable", "-yes", "-detach", old.node_id)
    (failed,) = cluster.wait("shop", "complete")
    said = f"{old.id[:8]} runs on, since its replacement {failed.id[:8]} failed: Checks not passing"
    assert said in shop.status()
    assert shop.pages() == ["one"]

    shop.only.write_text("")
    cluster.cli("job", "eval", "-force-reschedule", "-detach", "shop")
    until(lambda: len(shop.live()) == 2, "another replacement")
    (server,) = cluster.servers
    server.kill()
    server.start()
    until(lambda: fetch(f"{server.http}/v1/service/shop"), "the server")
    shop.serve_until_gone(old)
    assert "Drain complete" in cluster.cli("node", "drain", "-monitor", old.node_id).stdout
    assert "Replacements" not in shop.status()


def test_an_update_starts_first_and_a_reschedule_meanwhile_replaces_only_the_old(shop):
    old = shop.hold_back_replacements()
    shop.run("two", "-detach")
    _, new = shop.cluster.wait("shop", "running", 2)
    assert f"{old.id[:8]} runs until its replacement {new.id[:8]} is healthy" in shop.status()
    assert shop.pages() == ["one"]
    shop.only.write_text("")
    shop.serve_until_gone(old)
    assert shop.pages() == ["two"]

    shop.hold_back_replacements()
    shop.run("three", "-detach")
    _, newer = shop.cluster.wait("shop", "running", 2)
    with ThreadPoolExecutor() as pool:
        restart = pool.submit(shop.cluster.cli, "job", "restart", "-reschedule", "-yes", "shop")
        until(lambda: len(shop.live()) == 1, "the old one's stop")
        shop.only.write_text("")
        assert "Restarted 1 allocation" in restart.result().stdout
    assert ([each.id for each in shop.live()], shop.pages()) == ([newer.id], ["three"])


def test_a_restart_passes_over_one_that_is_replaced_before_its_turn(shop):
    cluster, gate = shop.cluster, shop.only.with_suffix(".gate")
    cluster.cli("job", "scale", "shop", "2")
    first, second = shop.live()
    gate.touch()
    with ThreadPoolExecutor() as pool:
        restart = pool.submit(cluster.cli, "job", "restart", "-yes", "shop")
        until(lambda: len(shop.pages()) == 1, "the first one's withdrawal")
        cluster.cli("alloc", "stop", "-detach", second.id)
        cluster.wait("shop", "complete")
        gate.unlink()
        said = restart.result().stdout
    assert f"Restarting {first.id[:8]}" in said and "Restarted 1 allocation" in said
    assert f"Leaving {second.id[:8]} alone: it has been replaced" in said
