"""An instance leaves the catalogue, and proxies get time, before its process is signalled."""

import pytest

from steppe_client.runner import events, instructions
from steppe_client.runner.events import Exit
from steppe_model.base import MILLISECOND, SECOND
from steppe_model.spec.shutdown import NO_SHUTDOWN_DELAY
from steppe_model.spec.task import Lifecycle, RestartPolicy, Service
from steppe_model.state.allocation import ServiceEndpoint
from tests.client.runner.test_node_machine import ID, Node
from tests.support.records import make_task

WEB = (Service(name="web"),)
SIDECAR = Lifecycle("prestart", sidecar=True)


class Instance(Node):
    def __init__(self, *tasks, **fields):
        super().__init__(*tasks, type="service", restart=RestartPolicy(attempts=5), **fields)
        for task in tasks:
            self.tell(events.RunStarted(ID, task.name))

    def tell(self, event):
        seen = len(self.given)
        super().tell(event)
        offers = [it for it in self.given[seen:] if isinstance(it, instructions.OfferServices)]
        if offers:
            endpoints = (
                ServiceEndpoint(it.task, passing=it.serving) for it in offers[-1].providers
            )
            self.tell(events.ServicesChanged(ID, tuple(endpoints), frozenset(), True))

    @property
    def is_discovered(self):
        return any(each.passing for each in self.report.services)

    def seconds_until_signal(self, task):
        """The servers confirm everything at once."""
        began = self.now
        for _ in range(200):
            self.tell(events.Delivered(ID, self.machine.get(ID).version))
            self.tell(events.Delivered(ID, self.machine.get(ID).version))
            if task in self.asked(instructions.SignalRun):
                return round((self.now - began) / SECOND)
            self.now += 100 * MILLISECOND
        raise AssertionError("it is never signalled")

    def exit(self, task):
        self.tell(events.RunExited(ID, task, Exit(1)))
        self.now += MILLISECOND
        self.tell(events.RunDiscarded(ID, task))


def stop(node):
    node.hear(desired_status="stop")


def restart(node):
    node.tell(events.RestartRequested(ID, "main", "asked", False))


@pytest.mark.parametrize("end", [stop, restart])
@pytest.mark.parametrize("owner", ["group", "task"])
@pytest.mark.parametrize(
    ("of_group", "of_task", "seconds"),
    [
        (0, 0, 5),
        (2 * SECOND, 0, 2),
        (0, 9 * SECOND, 9),
        (NO_SHUTDOWN_DELAY, 0, 0),
        (0, NO_SHUTDOWN_DELAY, 0),
    ],
)
def test_a_planned_end_withdraws_and_then_waits(end, owner, of_group, of_task, seconds):
    task = make_task(services=WEB if owner == "task" else (), shutdown_delay=of_task)
    node = Instance(task, services=WEB if owner == "group" else (), shutdown_delay=of_group)
    assert node.is_discovered
    end(node)
    assert not node.is_discovered
    assert node.seconds_until_signal("main") == seconds


@pytest.mark.parametrize("end", [stop, restart])
def test_the_wait_begins_only_once_the_servers_know(end):
    node = Instance(make_task(), services=WEB)
    end(node)
    node.now += 2 * SECOND
    assert node.seconds_until_signal("main") == 5


@pytest.mark.parametrize("end", [stop, restart])
def test_work_without_a_service_does_not_wait(end):
    node = Instance(make_task())
    end(node)
    assert node.seconds_until_signal("main") == 0


def test_a_restart_for_a_failed_check_does_not_wait():
    node = Instance(make_task(), services=WEB)
    node.tell(events.RestartRequested(ID, "main", "unhealthy", True))
    assert node.seconds_until_signal("main") == 0


def test_a_stop_can_skip_the_wait():
    node = Instance(make_task(), services=WEB)
    node.hear(desired_status="stop", no_shutdown_delay=True)
    assert node.seconds_until_signal("main") == 0


def test_tasks_share_one_wait_and_one_tasks_own_delay_does_not_shorten_it():
    proxy = make_task("proxy", lifecycle=SIDECAR, services=WEB)
    node = Instance(proxy, make_task(), make_task("worker", shutdown_delay=SECOND))
    stop(node)
    assert (node.seconds_until_signal("worker"), node.seconds_until_signal("main")) == (1, 4)
    node.exit("worker")
    node.exit("main")
    assert node.seconds_until_signal("proxy") == 0


def test_a_groups_service_stays_out_until_its_restarted_sidecar_runs_again():
    node = Instance(make_task("proxy", lifecycle=SIDECAR), make_task(), services=WEB)
    node.tell(events.RestartRequested(ID, "proxy", "asked", False))
    assert node.seconds_until_signal("proxy") == 5
    node.exit("proxy")
    assert not node.is_discovered
    node.tell(events.RunStarted(ID, "proxy"))
    assert node.is_discovered


def test_a_crash_withdraws_a_groups_service_only_if_no_main_task_is_left():
    node = Instance(make_task(), make_task("worker"), services=WEB)
    node.exit("worker")
    assert node.is_discovered
    node.exit("main")
    assert not node.is_discovered
