"""A gang's member in the node's state machine."""

import pytest

from steppe_client.runner import events, gangs, instructions
from steppe_client.runner.events import Exit
from steppe_model.base import MINUTE, SECOND
from steppe_model.errors import ConflictError
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.task import Lifecycle, RestartPolicy
from steppe_model.state.outcome import TIMED_OUT
from tests.client.runner.test_node_machine import ID, Node
from tests.support.records import make_task

GANG = Gang("gang", ("10.0.0.1", "10.0.0.2"), 20000)
INIT = make_task("init", lifecycle=Lifecycle("prestart"))
PROXY = make_task("proxy", lifecycle=Lifecycle("prestart", sidecar=True))


class Member(Node):
    def __init__(self, *helpers, told=(GANG,), **fields):
        self.told = told
        restart = RestartPolicy(attempts=5, delay=0)
        super().__init__(make_task(), *helpers, gang=True, count=2, restart=restart, **fields)

    def hear(self, **fields):
        super().hear(self.told, gang_id=GANG.id, **fields)

    def run(self):
        self.hear(gang_started=True, desire_index=9)
        self.tell(events.RunStarted(ID, "main"))
        return self

    def exit(self, task, code):
        self.tell(events.RunExited(ID, task, Exit(code)))
        self.now += SECOND
        self.tell(events.RunDiscarded(ID, task))


def test_it_is_ready_after_its_prestart_tasks_and_starts_on_the_servers_word():
    node = Member(INIT)
    node.tell(events.RunStarted(ID, "init"))
    assert not node.report.gang_ready
    node.exit("init", 0)
    assert node.report.gang_ready
    assert (node.report.client_status, node.report.client_description) == ("pending", gangs.WAITING)
    assert node.asked(instructions.StartRun) == ["init"]
    node.hear(gang_started=True)
    assert node.asked(instructions.StartRun) == ["init", "main"]


def test_nothing_starts_until_it_knows_where_the_others_are():
    node = Member(INIT, told=())
    assert not node.asked(instructions.PrepareTask)
    node.told = (GANG,)
    node.hear()
    assert node.asked(instructions.StartRun) == ["init"]


def test_it_is_not_ready_while_its_sidecar_is_down():
    node = Member(PROXY)
    node.tell(events.RunStarted(ID, "proxy"))
    assert node.report.gang_ready
    node.exit("proxy", 1)
    assert not node.report.gang_ready
    node.tell(events.RunStarted(ID, "proxy"))
    assert node.report.gang_ready


def test_a_reboot_during_the_wait_costs_nothing():
    node = Member()
    node.takeover_index = 7
    node.start_agent()
    node.hear()
    assert node.report.gang_ready and not node.asked(instructions.StartRun)
    assert node.run().report.client_status == "running"


def test_a_start_that_a_former_instance_may_have_heard_is_refused():
    node = Member()
    node.takeover_index = 10
    node.start_agent()
    node.hear(gang_started=True, desire_index=9)
    assert not node.asked(instructions.StartRun)
    assert node.report.client_status == "failed"
    assert node.report.client_description == gangs.MAY_HAVE_STARTED


def test_restored_servers_hear_that_it_was_ready():
    node = Member().run()
    node.start_agent()
    node.hear(gang_started=False)
    node.tell(events.RunStarted(ID, "main"))
    assert (node.report.client_status, node.report.gang_ready) == ("running", True)


def test_a_stop_during_the_wait_starts_nothing():
    node = Member()
    node.hear(desired_status="stop", gang_started=True)
    assert not node.asked(instructions.StartRun)
    assert (node.report.client_status, node.report.succeeded) == ("complete", False)


@pytest.mark.parametrize("type", ["batch", "service"])
def test_a_main_task_that_fails_is_not_restarted_in_place(type):
    node = Member(type=type).run()
    node.exit("main", 1)
    assert node.asked(instructions.StartRun) == ["main"]
    assert node.report.client_status == "failed"


def test_a_main_task_that_a_reboot_took_is_not_started_again():
    node = Member(type="service").run()
    node.start_agent()
    node.hear(gang_started=True)
    node.tell(events.RunMissing(ID, "main"))
    node.tell(events.RunDiscarded(ID, "main"))
    assert not node.asked(instructions.StartRun)
    assert node.report.client_status == "failed"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (events.RestartRequested(ID, "main", "a template has changed"), "complete"),
        (events.RestartRequested(ID, "main", "a check has failed", failure=True), "failed"),
        (events.GroupCheckFailed(ID, "a check has failed"), "failed"),
    ],
)
def test_a_restart_by_a_template_or_a_check_ends_the_member(request_, status):
    node = Member().run()
    node.tell(request_)
    assert node.asked(instructions.SignalRun) == ["main"]
    node.exit("main", 0)
    assert node.asked(instructions.StartRun) == ["main"]
    assert (node.report.client_status, node.report.succeeded) == (status, False)


def test_an_operator_cannot_restart_one_member():
    node = Member().run()
    with pytest.raises(ConflictError, match="steppe alloc stop"):
        node.tell(events.LifecycleRestartRequested(ID, "asked"))
    assert not node.asked(instructions.SignalRun)


def test_a_sidecar_restarts_in_place():
    node = Member(PROXY)
    node.tell(events.RunStarted(ID, "proxy"))
    node.run().exit("proxy", 1)
    assert node.asked(instructions.StartRun) == ["proxy", "main", "proxy"]
    assert (node.report.client_status, node.report.gang_ready) == ("running", True)


def test_its_time_limit_runs_from_the_start_of_the_gang():
    node = Member(PROXY, max_run_duration=10 * MINUTE)
    node.tell(events.RunStarted(ID, "proxy"))
    node.now += 15 * MINUTE
    node.run()
    node.now += 9 * MINUTE
    node.tell(events.Poll())
    assert not node.asked(instructions.SignalRun)
    node.now += 2 * MINUTE
    node.tell(events.Poll())
    assert node.asked(instructions.SignalRun) == ["main"]
    assert node.report.client_description.startswith(TIMED_OUT)


def test_its_time_to_become_healthy_runs_from_the_start_of_the_gang():
    node = Member(type="service")
    node.hear(deployment_id="rollout")
    node.now += 20 * MINUTE
    node.tell(events.Poll())
    node.hear(deployment_id="rollout", gang_started=True)
    node.tell(events.RunStarted(ID, "main"))
    node.now += MINUTE
    node.tell(events.Poll())
    assert node.report.healthy is True
