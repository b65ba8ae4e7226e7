"""Shared GPUs and counted resources on a real agent, whose file declares them."""

import json

import pytest

from tests.cli.helpers import QuickCluster, job_text, run_job
from tests.support.waiting import until

DEVICES = """
cpu_total_compute = 100000
device "nvidia/gpu/T4" {
  count = 1
  attributes { memory = "16 GiB" }
}
resource "matlab" { count = 5000 }
"""
TELL = "env | grep -E '^(NOMAD_DEVICE|CUDA)' | sort"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with QuickCluster(tmp_path_factory.mktemp("gpus")) as cluster:
        cluster.start_servers(count=1, ttl="1h")
        cluster.node = cluster.node_id(cluster.start_node("gpu", client=DEVICES))
        yield cluster


def asking(*blocks):
    return "resources {\n" + "\n".join(blocks) + "\n}"


def share(fraction):
    return asking(f'device "gpu" {{ fraction = {fraction} }}')


def told(output):
    return dict(line.split("=") for line in output.splitlines())


def test_a_task_is_told_its_share_and_its_units(cluster):
    task = asking('device "gpu" { memory = 5000 }', 'device "matlab" { count = 1200 }')
    output = run_job(cluster, "told", "-wait", kind="batch", script=TELL, task=task).stdout
    assert told(output) == {
        "CUDA_VISIBLE_DEVICES": "0",
        "NOMAD_DEVICE_GPU_COUNT": "1",
        "NOMAD_DEVICE_GPU_FRACTION": "0.306",
        "NOMAD_DEVICE_GPU_IDS": "0",
        "NOMAD_DEVICE_GPU_MEMORY": "5000",
        "NOMAD_DEVICE_MATLAB_COUNT": "1200",
    }
    (allocation,) = cluster.allocs("told")
    status = cluster.cli("alloc", "status", allocation.id).stdout
    assert "0.306 of nvidia/gpu/T4[0]" in status and "1200 of matlab" in status
    shown = json.loads(cluster.cli("alloc", "status", "-json", allocation.id).stdout)
    devices = shown["AllocatedResources"]["Tasks"]["t"]["Devices"]
    amounts = {each["Type"]: (each.get("Fraction"), each.get("Count")) for each in devices}
    assert amounts == {"gpu": (0.306, None), "matlab": (None, 1200)}


def test_submit_takes_a_share_but_not_one_and_a_half(cluster):
    output = cluster.cli("submit", "-gpus", "0.25", "--", "sh", "-c", TELL).stdout
    assert told(output)["NOMAD_DEVICE_GPU_FRACTION"] == "0.25"
    assert told(output)["NOMAD_DEVICE_GPU_MEMORY"] == "4096"
    assert "not for 1.5" in cluster.cli("submit", "-gpus", "1.5", "true", rc=1).stderr


def test_a_share_waits_for_the_task_that_stops_and_not_for_those_that_go_on(cluster):
    release = cluster.folder / "release"
    stubborn = f"trap '' INT TERM; echo ready; until [ -e {release} ]; do sleep 0.1; done"
    run_job(cluster, "stays", "-detach", task=share(0.25))
    run_job(
        cluster, "leaves", "-detach", script=stubborn, task=share(0.5) + '\nkill_timeout = "5m"'
    )
    cluster.wait("stays", "running")
    cluster.wait("leaves", "running")
    (leaving,) = cluster.allocs("leaves")
    until(lambda: "ready" in cluster.cli("alloc", "logs", leaving.id).stdout, "the trap")
    rows = [
        line.split() for line in cluster.cli("node", "status", cluster.node).stdout.splitlines()
    ]
    assert ["nvidia/gpu/T4", "0", "16", "GiB", "0.75/1", "2"] in rows

    cluster.cli("job", "stop", "-detach", "leaves")
    until(lambda: not cluster.allocs("leaves")[0].live, "the stop")
    run_job(cluster, "fits", "-detach", task=share(0.25))
    cluster.wait("fits", "running")
    run_job(cluster, "waits", "-detach", task=share(0.5))
    (waiting,) = until(lambda: cluster.allocs("waits"), "a place")
    reason = f"Waiting for allocation {leaving.id[:8]} to release device 0"
    until(lambda: reason in cluster.cli("alloc", "status", waiting.id).stdout, "the wait")
    release.touch()
    cluster.wait("waits", "running")

    (cluster.folder / "less").write_text(job_text("waits", task=share(0.4)))
    assert 'Fraction: "0.5" => "0.4"' in cluster.cli("job", "plan", "less", rc=1).stdout
    for name in ("stays", "fits", "waits"):
        cluster.cli("job", "stop", name)
    cluster.wait("waits", "complete")


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("fraction = 0", "fraction must be from 0.001 to 1, not 0"),
        ("fraction = 25", "fraction must be from 0.001 to 1, not 25"),
        ("memory = 0", "memory must be at least 1"),
        ("fraction = 0.5\nmemory = 10", "set fraction or memory, not both"),
        ("fraction = 0.5\ncount = 2", "a share is of one device"),
        ('fraction = 0.5\n}\ndevice "nvidia/gpu" {', 'a share of a "gpu" can have no other'),
    ],
)
def test_a_bad_share_is_refused(cluster, block, message):
    task = asking(f'device "gpu" {{\n{block}\n}}')
    assert message in run_job(cluster, "bad", task=task, rc=1).stderr
