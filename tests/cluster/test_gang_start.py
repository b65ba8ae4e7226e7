"""A gang's start on real agents, through the `steppe` command."""

import json
import subprocess

from tests.cli.helpers import QuickCluster, environment, job_text, read_json
from tests.support.cluster import STEPPE
from tests.support.waiting import until

GANG = """count = 2
gang = true
constraint {
  operator = "distinct_hosts"
  value    = "true"
}"""


def gang_text(folder, group=""):
    """Rank 1 is not ready until the file `go` exists."""
    wait = f"while [ $RANK = 1 -a ! -e {folder}/go ]; do sleep 0.05; done"
    prestart = f"""task "fetch" {{
      driver = "raw_exec"
      lifecycle {{ hook = "prestart" }}
      config {{
        command = "sh"
        args    = ["-c", {json.dumps(wait)}]
      }}
    }}"""
    script = f"echo $RANK $NOMAD_GANG_ATTEMPT $MASTER_PORT >> {folder}/runs; exec sleep 600"
    return job_text("train", script, "batch", group=f"{GANG}\n{group}\n{prestart}")


def runs(folder):
    path = folder / "runs"
    return sorted(line.split() for line in path.read_text().splitlines()) if path.exists() else []


def member(cluster, rank):
    return [each for each in cluster.allocs("train") if each.index == rank][-1]


def test_the_wait_outlasts_a_reboot_and_a_leader_and_a_restart_takes_all(tmp_path):
    with QuickCluster(tmp_path) as cluster:
        cluster.start_servers(3, server='failover_heartbeat_ttl = "60s"', grace="60s")
        nodes = {cluster.node_id(it): it for it in map(cluster.start_node, ("one", "two"))}
        (tmp_path / "job.hcl").write_text(gang_text(tmp_path))
        cluster.cli("job", "run", "-detach", "job.hcl")
        until(lambda: cluster.allocs("train") and member(cluster, 0).gang_ready, "rank 0")
        first = member(cluster, 0)
        assert "waiting for the other members" in cluster.cli("alloc", "status", first.id).stdout
        assert "waiting for rank 1 to be ready" in cluster.cli("job", "status", "train").stdout
        shown = read_json(cluster, "alloc", "status", first.id)["Gang"]
        assert shown == {
            "ID": first.gang_id,
            "Attempt": 1,
            "Rank": 0,
            "Ready": True,
            "Started": False,
        }

        nodes[first.node_id].power_off()
        cluster.leader().kill()
        nodes[first.node_id].start()
        cluster.leader()
        assert runs(tmp_path) == []
        (tmp_path / "go").touch()
        until(lambda: len(runs(tmp_path)) == 2, "both to start")
        port = str(first.grant.ports[0].value)
        assert runs(tmp_path) == [["0", "1", port], ["1", "1", port]]
        assert (
            cluster.cli("alloc", "fs", first.id, "alloc/hostfile").stdout == "127.0.0.1 slots=2\n"
        )

        until(lambda: member(cluster, 0).task_states["t"].state == "running", "the report")
        for flags in (), ("-all-tasks",):
            refusal = cluster.cli("alloc", "restart", *flags, first.id, rc=1).stderr
            assert f"steppe alloc stop {first.id[:8]}" in refusal
        assert cluster.cli("job", "restart", "train").stdout.count("as a whole") == 1
        until(lambda: len(runs(tmp_path)) == 4, "both to start again")
        assert [each[:2] for each in runs(tmp_path)] == [[r, a] for r in "01" for a in "12"]
        assert len(cluster.allocs("train")) == 4


def test_a_member_that_is_never_ready_fails_its_gang_by_name(tmp_path):
    once = "restart { attempts = 0 }\nreschedule {\n attempts = 0\n unlimited = false\n}"
    with QuickCluster(tmp_path) as cluster:
        cluster.start_servers(1)
        cluster.start_node("one")
        cluster.start_node("two")
        (tmp_path / "job.hcl").write_text(gang_text(tmp_path, f'gang_start_timeout = "3s"\n{once}'))
        said = cluster.cli("job", "run", "-wait", "job.hcl", rc=1).stderr
        assert "exceeded its gang_start_timeout of 3s: train.g[" in said

        def states():
            return [s.state for each in cluster.allocs("train") for s in each.task_states.values()]

        until(lambda: set(states()) == {"dead"}, "every task to end")
        assert runs(tmp_path) == []


def test_wait_follows_a_gang_through_the_loss_of_a_node(tmp_path):
    script = 'echo "attempt $NOMAD_GANG_ATTEMPT"; [ $NOMAD_GANG_ATTEMPT != 1 ] || exec sleep 600'
    with QuickCluster(tmp_path) as cluster:
        cluster.start_servers(1)
        started = map(cluster.start_node, ("one", "two", "three"))
        nodes = {cluster.node_id(each): each for each in started}
        (tmp_path / "job.hcl").write_text(job_text("train", script, "batch", group=GANG))
        command = [STEPPE, "job", "run", "-wait", tmp_path / "job.hcl"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment(cluster), **pipes) as waiting:
            try:
                assert all(waiting.stdout.readline().endswith("attempt 1\n") for _ in range(2))
                nodes[member(cluster, 1).node_id].power_off()
                printed, said = waiting.communicate(timeout=120)
            finally:
                waiting.kill()
        assert waiting.returncode == 0, said
        assert "Some output of g[1]/t is missing" in said
        assert all(f"g[{rank}]/t: attempt " in printed for rank in range(2))
