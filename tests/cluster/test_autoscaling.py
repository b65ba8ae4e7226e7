"""A service follows a real load on three servers and two nodes, all real processes."""

import json
import sys

from tests.support.cluster import Cluster
from tests.support.waiting import until

# While the file exists, it uses a tenth of a core, however busy the machine is.
WORKER = """
import os, sys, time
while True:
    until = time.process_time() + 0.02 * os.path.exists(sys.argv[1])
    while time.process_time() < until:
        pass
    time.sleep(0.18)
"""
JOB = """
job "web" {{
  group "app" {{
    update {{ min_healthy_time = "100ms" }}
    spread {{ attribute = "${{node.unique.name}}" }}
    scaling {{
      min        = 1
      max        = 3
      target_cpu = 50
      cooldown   = "5s"
    }}
    task "main" {{
      driver = "raw_exec"
      config {{
        command = "{python}"
        args    = {args}
      }}
      resources {{
        cpu    = 50
        memory = 64
      }}
    }}
  }}
}}
"""


def test_a_service_grows_under_load_and_shrinks_under_another_leader(tmp_path):
    load = tmp_path / "load"
    args = json.dumps(["-c", WORKER, str(load)])
    (tmp_path / "web.hcl").write_text(JOB.format(python=sys.executable, args=args))
    with Cluster(tmp_path) as cluster:
        cluster.start_servers()
        nodes = [cluster.start_node(name) for name in ("one", "two")]
        load.touch()
        cluster.cli("job", "run", "web.hcl")
        cluster.wait("web", "running", 3)

        for server in cluster.servers:  # one of them holds no node's stream
            top = json.loads(cluster.cli("top", "-json", via=server).stdout)
            assert [each["ReservedCPUMHz"] for each in top["Tasks"]] == [50] * 3
            assert {each["NodeName"] for each in top["Tasks"]} == {"one", "two"}
        assert all(each["CPUPercent"] > 50 for each in top["Tasks"])
        again = cluster.cli("job", "run", "web.hcl")
        assert "its count is 3 and not 1" in again.stdout + again.stderr

        load.unlink()
        cluster.leader().kill()
        cluster.leader()
        until(lambda: len(cluster.allocs("web", "running")) == 1, "a step down", timeout=120)
        events = cluster.cli("job", "scaling-events", "web").stdout.splitlines()
        down, up = (line for line in events if "->" in line)
        assert "3 -> 1" in down
        assert "CPU use has stayed at or below" in down
        assert "1 -> 3" in up
        assert len(cluster.allocs("web")) == 3

        nodes[1].kill()
        measured, missing = cluster.cli("top").stdout.split("Not measured")
        assert " one " in measured.partition("Nodes")[2]
        assert " two " in missing
