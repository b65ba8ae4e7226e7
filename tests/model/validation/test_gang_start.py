"""What a gang needs in order to start."""

import pytest

from steppe_model import validation
from steppe_model.base import MINUTE
from steppe_model.spec.job import Network
from steppe_model.spec.task import Lifecycle
from tests.support.records import make_group, make_job, make_task


def problems(**group):
    return " ".join(
        each.message for each in validation.problems(make_job(group=make_group(**group)))
    )


def container(name="main", lifecycle=None, **config):
    return make_task(name, driver="docker", lifecycle=lifecycle, config={"image": "x:1"} | config)


@pytest.mark.parametrize("config", [{}, {"network_mode": "bridge"}, {"network_mode": "none"}])
def test_a_main_container_that_the_others_cannot_reach_is_refused(config):
    assert 'set network_mode = "host"' in problems(gang=True, task=container(**config))
    assert not problems(task=container(**config))


def test_containers_whose_master_port_can_be_reached_are_accepted():
    helper = container("fetch", Lifecycle("prestart"))
    assert not problems(gang=True, tasks=(container(network_mode="host"), helper))
    assert not problems(gang=True, task=container(), network=Network(mode="bridge"))


def test_the_time_to_start_needs_a_gang_and_cannot_be_zero():
    assert "needs gang = true" in problems(gang_start_timeout=MINUTE)
    assert "more than 0s" in problems(gang=True, gang_start_timeout=0)
    assert not problems(gang=True, gang_start_timeout=MINUTE)
