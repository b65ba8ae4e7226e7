"""What a task is told about its devices."""

import pytest

from steppe_client.hooks.environment import node_values
from steppe_client.hooks.task_context import task_context
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation, AssignedDevice, Grant, TaskGrant
from tests.client.contexts import make_context
from tests.scheduler.gpus import LICENCES, cards
from tests.support.records import make_facts, make_job, make_task

FACTS = make_facts(devices=(cards("a", "b"), LICENCES))


def told(folder, driver, *devices):
    task = make_task(driver=driver)
    alloc = Allocation("id", group="app", grant=Grant(tasks={"main": TaskGrant(devices=devices)}))
    values, dirs = node_values("node", FACTS, "global"), make_context(folder, task).dirs
    job = StoredJob(make_job(task=task))
    env = task_context(alloc, job, FACTS, values, dirs, {}, None, None).env
    return {name.removeprefix("NOMAD_DEVICE_"): env[name] for name in env if "DEVICE" in name}


@pytest.mark.parametrize("driver", ["raw_exec", "exec", "docker"])
def test_every_driver_tells_the_share(tmp_path, driver):
    wanted = {"GPU_IDS": "b", "GPU_COUNT": "1", "GPU_FRACTION": "0.125", "GPU_MEMORY": "2048"}
    if driver != "docker":  # whose engine shows it no other card
        wanted["CUDA_VISIBLE_DEVICES"] = "b"
    assert told(tmp_path, driver, AssignedDevice("nvidia", "gpu", "T4", ("b",), 125)) == wanted


def test_whole_cards_are_a_fraction_of_one_each(tmp_path):
    found = told(tmp_path, "docker", AssignedDevice("nvidia", "gpu", "T4", ("a", "b")))
    assert found == {"GPU_IDS": "a,b", "GPU_COUNT": "2", "GPU_FRACTION": "1", "GPU_MEMORY": "16384"}


def test_a_licence_shows_no_gpu(tmp_path):
    units = AssignedDevice(type="matlab", ids=("matlab",), thousandths=3000)
    assert told(tmp_path, "exec", units) == {"MATLAB_COUNT": "3", "CUDA_VISIBLE_DEVICES": ""}
