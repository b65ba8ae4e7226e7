"""What a gang's tasks are told."""

from pathlib import Path

from steppe_client.context import TaskDirs
from steppe_client.hooks.environment import node_values
from steppe_client.hooks.gang import host_file
from steppe_client.hooks.task_context import task_context
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.job import Network, StoredJob
from steppe_model.state.allocation import Allocation, AssignedDevice, Grant, TaskGrant
from steppe_model.validation.limits import MAX_GANG
from tests.support.records import make_facts, make_group, make_job, make_task

HOSTS = ("10.0.0.7", "10.0.0.2", "10.0.0.7")


def variables(hosts=HOSTS, gpus=(), task=None, **group):
    job = make_job(group=make_group(count=len(hosts), gang=True, task=task, **group))
    devices = (AssignedDevice("nvidia", "gpu", "h100", gpus),) if gpus else ()
    grant = Grant(tasks={"main": TaskGrant(devices=devices)})
    alloc = Allocation("a", group="app", index=2, grant=grant, gang_id="g", gang_attempt=4)
    facts, dirs = make_facts(), TaskDirs(Path("/a"), "main", Path("/state"))
    node, gang = node_values("n", facts, "global"), Gang("g", hosts, 20001)
    return task_context(alloc, StoredJob(job), facts, node, dirs, {}, None, None, gang).env


def test_a_member_knows_its_rank_and_where_the_others_are():
    expected = {
        "RANK": "2",
        "WORLD_SIZE": "3",
        "LOCAL_RANK": "0",
        "MASTER_ADDR": "10.0.0.7",
        "MASTER_PORT": "20001",
        "NOMAD_GANG_ATTEMPT": "4",
        "NOMAD_GANG_HOSTS": "10.0.0.7,10.0.0.2,10.0.0.7",
        "NOMAD_GANG_HOSTFILE": "/a/alloc/hostfile",
        "PET_NNODES": "3",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "1",
        "JAX_COORDINATOR_ADDRESS": "10.0.0.7:20001",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    assert variables().items() >= expected.items()


def test_torchrun_starts_a_process_for_each_gpu():
    assert variables(gpus=("GPU-a", "GPU-b"))["PET_NPROC_PER_NODE"] == "2"


def test_a_tasks_own_variables_win_and_may_use_these():
    found = variables(task=make_task(env={"GLOO_SOCKET_IFNAME": "ib0", "SHARD": "s${RANK}"}))
    assert (found["GLOO_SOCKET_IFNAME"], found["SHARD"]) == ("ib0", "s2")


def test_a_bridged_container_is_not_told_of_an_interface_that_it_lacks():
    found = variables(task=make_task(driver="docker"), network=Network(mode="bridge"))
    assert "GLOO_SOCKET_IFNAME" not in found
    assert found["NOMAD_GANG_HOSTFILE"] == "/alloc/hostfile"


def test_the_largest_gang_on_ipv6_fits_in_a_variable():
    address = ":".join(["fd77"] * 8)
    found = variables((address,) * MAX_GANG)
    assert found["MASTER_ADDR"] == address
    assert found["JAX_COORDINATOR_ADDRESS"] == f"[{address}]:20001"
    assert len(found["NOMAD_GANG_HOSTS"]) < 128 * 1024  # Linux refuses a longer one


def test_the_host_file_names_each_host_once():
    assert host_file(Gang("g", HOSTS), 4) == "10.0.0.7 slots=8\n10.0.0.2 slots=4\n"
