"""A changed variable restarts a service one instance at a time, on a server and two nodes."""

import json
import sys
from itertools import pairwise

import pytest

from steppe_model.api import allocations
from steppe_model.api.common import GetRequest
from steppe_model.base import SECOND
from tests.support.cluster import Cluster, fetch
from tests.support.waiting import until

# It fails its check if its password is "bad", or is no longer the one that "the database" wants.
SERVER = """
import http.server, os, pathlib, sys

class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        password = os.environ["PASSWORD"]
        refused = pathlib.Path(sys.argv[1]).read_text().split()
        self.send_response(500 if password in refused else 200)
        self.end_headers()
        self.wfile.write(password.encode())

address = os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])
http.server.HTTPServer(address, Page).serve_forever()
"""

JOB = """
job "shop" {{
  group "app" {{
    count          = 3
    shutdown_delay = "100ms"
    spread {{ attribute = "${{node.unique.name}}" }}
    update {{
      min_healthy_time = "500ms"
      healthy_deadline = "6s"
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
      driver         = "raw_exec"
      shutdown_delay = "100ms"
      config {{
        command = {python}
        args    = ["-S", {script}, {refused}]
      }}
      template {{
        data        = "PASSWORD={{{{ with nomadVar \\"shop\\" }}}}{{{{ .password }}}}{{{{ end }}}}"
        destination = "local/env"
        env         = true
        splay       = "10ms"
        wait {{
          min = "10ms"
          max = "1s"
        }}
      }}
      resources {{ memory = 64 }}
    }}
  }}
}}
"""


class Shop:
    def __init__(self, cluster):
        self.cluster = cluster
        self.refused = cluster.folder / "refused"
        self.refused.write_text("bad")
        script = cluster.folder / "server.py"
        script.write_text(SERVER)
        paths = {"python": sys.executable, "script": script, "refused": self.refused}
        self.put("one")
        job = JOB.format(**{name: json.dumps(str(path)) for name, path in paths.items()})
        cluster.cli("job", "run", "-detach", "-", stdin=job)
        self.await_serving("one")

    def put(self, password):
        self.cluster.cli("var", "put", "-force", "shop", f"password={password}")

    def allocs(self):
        live = (each for each in self.cluster.allocs("shop") if each.live)
        get = self.cluster.api.call
        return [get(allocations.GET, GetRequest(each.id)).allocation for each in live]

    def in_stage(self, stage):
        return [each for each in self.allocs() if each.restart_stage == stage]

    def await_serving(self, password):
        def served():
            found = self.allocs()
            if any(each.out_of_service or each.template_restart for each in found):
                return None
            return found if [page(each) for each in found] == [password] * 3 else None

        return until(served, f"every instance to serve {password}")

    def await_halt(self):
        def halted():
            waiting = [each for each in self.in_stage("waiting") if "halted" in events(each)]
            return waiting if len(waiting) == 2 else None

        return until(halted, "the halt")


def page(allocation):
    return fetch(f"http://127.0.0.1:{allocation.grant.ports[0].value}/")


def state(allocation):
    return allocation.task_states["server"]


def events(allocation):
    """Since its last start."""
    messages = [each.message for each in state(allocation).events]
    return " ".join(messages).rpartition("Task started")[2]


def assert_one_at_a_time(allocs):
    """Each was asked to restart only when the one before had run for min_healthy_time."""
    for before, after in pairwise(sorted(allocs, key=lambda each: state(each).started_at)):
        asked = [each.time for each in state(after).events if each.type == "Restart Signaled"]
        assert asked[-1] >= state(before).started_at + SECOND // 2


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("template_restarts")) as cluster:
        cluster.start_servers(1, grace="60s")
        for agent in [cluster.start_node(name, wait=False) for name in ("east", "west")]:
            cluster.node_id(agent)
        yield Shop(cluster)


def test_a_bad_value_halts_the_others_until_it_is_corrected(shop):
    cluster = shop.cluster
    before = {each.id: state(each).restarts for each in shop.allocs()}
    old = page(shop.allocs()[0])
    shop.put("bad")
    waiting = shop.await_halt()
    (broken,) = shop.in_stage("failed")
    status = cluster.cli("job", "status", "shop").stdout
    assert f"allocation {broken.id[:8]} failed with new values: Checks not passing" in status
    assert "halted, with 2 allocations on the old values" in status

    (agent,) = [each for each in cluster.nodes if cluster.node_id(each) == waiting[0].node_id]
    agent.kill()
    agent.start()
    for each in waiting:
        assert page(each) == old
        (file,) = cluster.folder.glob(f"**/{each.id}/server/local/env")
        assert file.read_text() == f"PASSWORD={old}"

    shop.put("two")
    allocs = shop.await_serving("two")
    restarts = {each.id: state(each).restarts - before[each.id] for each in allocs}
    assert restarts == {broken.id: 2, waiting[0].id: 1, waiting[1].id: 1}
    assert min(allocs, key=lambda each: state(each).started_at).id == broken.id
    assert_one_at_a_time(allocs)
    assert "Template Restarts" not in cluster.cli("job", "status", "shop").stdout


def test_instances_that_all_fail_already_take_the_value_that_mends_them(shop):
    shop.refused.write_text(f"bad {page(shop.allocs()[0])}")
    until(lambda: all(each.out_of_service for each in shop.allocs()), "every check to fail")
    shop.put("three")
    shop.await_serving("three")


def test_an_operator_pushes_a_waiting_restart_through(shop):
    shop.refused.write_text("four")
    shop.put("four")
    until(lambda: len(shop.in_stage("waiting")) == 2 and shop.in_stage("restarting"), "a turn")
    for each in shop.in_stage("waiting"):
        shop.cluster.cli("alloc", "restart", each.id)
    until(lambda: not shop.in_stage("waiting"), "both to take the value")
    shop.refused.write_text("bad")
    shop.await_serving("four")
