import json

import pytest

from steppe_model.api import services
from steppe_model.api.common import GetRequest
from steppe_wire.results import upload
from steppe_wire.synchronous import BlockingApi, run_sync
from tests.client.drivers.docker.engine import IMAGE, needs_engine
from tests.support.cluster import Cluster
from tests.support.waiting import until

pytestmark = needs_engine

TALK = "seq 1 100; until [ -e /local/go ]; do sleep 0.05; done; seq 101 200; touch /local/gone"
JOB = f"""
job "site" {{
  group "app" {{
    network {{
      mode = "bridge"
      port "http" {{ to = 8080 }}
    }}
    task "web" {{
      driver       = "docker"
      kill_timeout = "1s"
      config {{
        image   = "{IMAGE}"
        command = "httpd"
        args    = ["-f", "-p", "${{NOMAD_PORT_http}}", "-h", "/www"]
        volumes = ["local/www:/www:ro"]
      }}
      template {{
        data        = {json.dumps('{{ with nomadVar "site" }}{{ .greeting }}{{ end }}')}
        destination = "local/www/index.html"
        change_mode = "noop"
        wait {{ min = "10ms" }}
      }}
      service {{
        name = "site"
        port = "http"
        check {{
          type     = "script"
          command  = "wget"
          args     = ["-qO-", "http://127.0.0.1:8080"]
          interval = "2s"
          timeout  = "30s"
        }}
      }}
    }}
    task "talk" {{
      driver = "docker"
      lifecycle {{ hook = "poststart" }}
      config {{
        image      = "{IMAGE}"
        entrypoint = ["sh", "-c", "{TALK}"]
      }}
    }}
  }}
}}"""
BROKEN = f"""
job "broken" {{
  group "app" {{
    task "main" {{
      driver = "docker"
      config {{
        image   = "{IMAGE}"
        command = "no-such-program"
      }}
    }}
  }}
}}"""


def test_a_docker_job_from_start_to_stop_across_a_killed_agent(seen_path, engine):
    with Cluster(seen_path) as cluster:
        cluster.start_servers(1, grace="5m")
        plugin = f'plugin "docker" {{\n config {{ endpoint = "{engine.endpoint}" }}\n}}'
        node = cluster.start_node("node", top=plugin)
        cluster.cli("var", "put", "site", "greeting=hello")
        cluster.cli("job", "run", "-detach", "-", stdin=JOB)
        (alloc,) = cluster.wait("site", "running")

        def passing():
            found = cluster.api.call(services.GET, GetRequest("site")).instances
            return [each.endpoint for each in found if each.endpoint.passing]

        def printed():
            return cluster.cli("alloc", "logs", alloc.id, "talk", rc=None).stdout.split()

        def states():
            return cluster.allocs("site")[0].task_states

        (endpoint,) = until(passing, "a passing script check")
        assert engine.page(endpoint.address, endpoint.port) == "hello"
        until(lambda: len(printed()) == 100, "the first lines")

        node.kill()
        (local,) = node.data_dir.glob(f"**/{alloc.id}/talk/local")
        (local / "go").touch()
        until((local / "gone").exists, "output with no agent")
        cluster.cli("var", "put", "-force", "site", "greeting=again")
        node.start()
        until(lambda: engine.page(endpoint.address, endpoint.port) == "again", "the new page")
        until(lambda: states()["talk"].state == "dead", "the exit from the gap")
        assert printed() == [str(n) for n in range(1, 201)]
        assert [(state.restarts, state.failed) for state in states().values()] == [(0, False)] * 2
        inside = ("alloc", "exec", "-i=false", "-task", "web", alloc.id)
        assert cluster.cli(*inside, "cat", "/local/www/index.html").stdout == "again"

        cluster.cli("job", "stop", "-detach", "site")
        cluster.wait("site", "complete")
        until(lambda: engine.containers() == [], "the containers to go")

        cluster.cli("job", "run", "-detach", "-", stdin=BROKEN)
        cluster.wait("broken", "failed")
        assert "no-such-program" in cluster.cli("job", "status", "broken").stdout


def test_a_container_of_any_user_starts_in_its_upload_and_leaves_outputs(seen_path, engine):
    with Cluster(seen_path) as cluster:
        cluster.start_servers(1)
        plugin = f'plugin "docker" {{\n config {{ endpoint = "{engine.endpoint}" }}\n}}'
        cluster.start_node("node", top=plugin)
        digest = run_sync(upload(BlockingApi(cluster.api), "default", {"d/in": b"given"}))
        job = f"""job "copy" {{
          type = "batch"
          task "t" {{
            driver  = "docker"
            user    = "1234"
            upload  = "{digest}"
            outputs = ["d/out"]
            config {{
              image   = "{IMAGE}"
              command = "sh"
              args    = ["-c", "cat d/in > d/out"]
            }}
          }}
        }}"""
        cluster.cli("job", "run", "-wait", "-", stdin=job)
        cluster.cli("job", "outputs", "copy", seen_path / "got")
        assert (seen_path / "got/t/0/d/out").read_text() == "given"


def test_a_submitted_command_runs_in_its_image_and_feeds_the_next(seen_path, engine):
    with Cluster(seen_path) as cluster:
        cluster.start_servers(1)
        plugin = f'plugin "docker" {{\n config {{ endpoint = "{engine.endpoint}" }}\n}}'
        cluster.start_node("node", top=plugin)
        submit = ("submit", "-image", IMAGE)
        first = cluster.cli(*submit, "-detach", "-output", "out", "sh", "-c", "echo made > out")
        script = 'cat "$NOMAD_INPUTS_DIR"/*/main/0/out; echo oops >&2; exit 7'
        second = cluster.cli(*submit, "-after", first.stdout.strip(), "sh", "-c", script, rc=7)
        assert second.stdout == "made\n" and "oops" in second.stderr.splitlines()


@pytest.mark.parametrize("mode", ["host", "bridge"])
def test_the_master_port_of_a_gang_of_containers_can_be_reached(seen_path, engine, mode):
    script = (
        "if [ $RANK = 0 ]; then cp $NOMAD_GANG_HOSTFILE /local/index.html; "
        "exec httpd -f -p $MASTER_PORT -h /local; fi; exec sleep 600"
    )
    job = f"""job "ring" {{
      type = "batch"
      group "g" {{
        count = 2
        gang  = true
        network {{ mode = "{mode}" }}
        task "t" {{
          driver       = "docker"
          kill_timeout = "1s"
          config {{
            image        = "{IMAGE}"
            network_mode = "{mode}"
            entrypoint   = ["sh", "-c", "{script}"]
          }}
        }}
      }}
    }}"""
    with Cluster(seen_path) as cluster:
        cluster.start_servers(1)
        plugin = f'plugin "docker" {{\n config {{ endpoint = "{engine.endpoint}" }}\n}}'
        cluster.start_node("node", top=plugin)
        cluster.cli("job", "run", "-detach", "-", stdin=job)
        (port,) = (port for each in cluster.wait("ring", "running", 2) for port in each.grant.ports)
        page = until(lambda: engine.page(port.host_ip, port.value), "the master port")
        assert page == "127.0.0.1 slots=2\n"
        cluster.cli("job", "stop", "-detach", "ring")
        until(lambda: engine.containers() == [], "the containers to go")
