"""Plans, NUMA and pinned cores on three servers and a node, all real processes."""

import os
import re

import pytest

from steppe_model.api import nodes
from steppe_model.api.common import GetRequest
from steppe_model.node_protocol.stream import Registration
from steppe_model.state.node import DeviceGroup, NumaNode, Topology
from tests.cli.helpers import QuickCluster, job_text, read_json, run_job
from tests.support.records import make_facts
from tests.support.waiting import until

SMALL = "resources {\n cpu = 10\n memory = 10\n}"
ON_THE_REAL_NODE = 'datacenters = ["dc1"]'
SOCKETS = Topology(
    (NumaNode(0, 0, (0, 1, 2, 3), (10, 21)), NumaNode(1, 1, (4, 5, 6, 7), (21, 10))), 1000
)
GPUS = DeviceGroup("nvidia", "gpu", "T4", ("left", "right"), numa_nodes={"left": 0, "right": 1})
NEAR_A_GPU = """resources {
  cores = 2
  device "nvidia/gpu" {}
  numa {
    affinity = "require"
    devices  = ["nvidia/gpu"]
  }
}"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with QuickCluster(tmp_path_factory.mktemp("scheduling")) as cluster:
        cluster.start_servers(ttl="1h")  # nodes that are only registered send no heartbeats
        cluster.start_node("real", client="cpu_total_compute = 100000")
        yield cluster


def with_file(cluster, text, *words, rc):
    (cluster.folder / "input").write_text(text)
    return cluster.cli("job", *words, "input", rc=rc)


@pytest.mark.parametrize(
    ("name", "kind", "block"),
    [
        ("service", "service", ""),
        ("batch", "batch", ""),
        ("system", "system", ""),
        ("sysbatch", "sysbatch", ""),
        ("periodic", "batch", 'periodic {\n cron = "0 0 1 1 * 2099"\n}'),
        ("parameterized", "batch", 'parameterized {\n meta_required = ["who"]\n}'),
    ],
)
def test_plans_tell_the_truth(cluster, name, kind, block):
    parts = {"kind": kind, "job": f"{ON_THE_REAL_NODE}\n{block}", "task": SMALL}
    first, second = job_text(name, **parts), job_text(name, "sleep 601", **parts)

    def plan(text, rc):
        return with_file(cluster, text, "plan", rc=rc).stdout

    def run(text, check_index, rc):
        return with_file(cluster, text, "run", "-detach", "-check-index", check_index, rc=rc)

    plan(first.replace("raw_exec", "raw_exce"), rc=255)
    assert '+ Task Group: "g" (1 create)' in plan(first, rc=1)
    run(first, 0, rc=0)  # 0 asks for a new job, so the plan stored nothing
    if not block:
        cluster.wait(name, "running")
    assert "Nothing to do" in plan(first, rc=0)
    assert "Nothing to do" in plan(cluster.cli("job", "inspect", name).stdout, rc=0)

    changes = plan(second, rc=1)
    assert '"sleep 600" => "sleep 601"' in changes
    assert ("(1 create)" if block else "(1 create/destroy update)") in changes
    assert ("2099-01-01" in changes) == (name == "periodic")
    index = int(re.search(r"-check-index (\d+)", changes)[1])
    run(second, index + 1, rc=1)
    run(second, index, rc=0)
    run(first, index, rc=1)
    assert [each["Version"] for each in read_json(cluster, "job", "history", name)] == [1, 0]
    if not block:
        until(lambda: [a for a in cluster.allocs(name, "running") if a.job_version], "version 1")
    assert [each.job_version for each in cluster.allocs(name)] == ([] if block else [0, 1])
    assert "Nothing to do" in plan(second, rc=0)


def test_a_real_node_pins_a_task_to_its_core(cluster):
    script = "grep Cpus_allowed_list /proc/self/status"
    parts = {"kind": "batch", "job": ON_THE_REAL_NODE, "task": "resources {\n cores = 1\n}"}
    printed = run_job(cluster, "pinned", "-wait", script=script, **parts).stdout
    (allocation,) = cluster.allocs("pinned")
    (core,) = allocation.grant.tasks["t"].cores
    assert core in os.sched_getaffinity(0)
    assert printed.split() == ["Cpus_allowed_list:", str(core)]


def test_a_topology_outlives_the_leader_and_a_node_without_one_is_passed_over(cluster):
    def register(name, **hardware):
        facts = make_facts(name, cpu=8000, datacenter="lab", devices=(GPUS,), **hardware)
        node_id = f"00000000-0000-4000-8000-{len(name):012}"
        cluster.api.call(nodes.REGISTER, Registration(node_id, f"secret of {name}", facts))
        return node_id

    def submit(name, rc):
        parts = {"kind": "batch", "job": 'datacenters = ["lab"]', "task": NEAR_A_GPU}
        return run_job(cluster, name, rc=rc, **parts).stdout

    def held_by(name):
        (allocation,) = until(lambda: cluster.allocs(name), f"a place for {name}")
        assert (allocation.node_id, allocation.live) == (two_sockets, True)
        task = allocation.grant.tasks["t"]
        return task.cores, task.devices[0].ids

    register("flat")
    assert '"cores" exhausted on 1 node' in submit("first", rc=2)
    two_sockets = register("two-sockets", topology=SOCKETS)
    assert held_by("first") == ((0, 1), ("left",))

    cluster.leader().kill()
    cluster.leader()
    assert cluster.api.call(nodes.GET, GetRequest(two_sockets)).node.facts.topology == SOCKETS
    submit("second", rc=0)
    assert held_by("first") == ((0, 1), ("left",))
    assert held_by("second") == ((4, 5), ("right",))  # not 2 and 3, which are far from that GPU
    assert "is queued at position 1" in submit("third", rc=2)
    assert "devices" in cluster.cli("job", "explain", "third", rc=None).stdout
    assert not [each.name for each in cluster.servers if "Traceback" in each.log]
