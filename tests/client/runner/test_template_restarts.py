"""What a node does between a changed template and a healthy restart."""

import pytest

from steppe_client.runner import events, instructions, template_restarts
from steppe_client.runner.events import Exit
from steppe_model.base import MINUTE, SECOND
from steppe_model.spec.job import UpdatePolicy
from steppe_model.spec.task import Lifecycle, RestartPolicy, Service
from steppe_model.state.allocation import ServiceEndpoint, TemplateRestart
from tests.client.runner.test_node_machine import ID, Node
from tests.support.records import make_task

POLICY = UpdatePolicy(min_healthy_time=10 * SECOND, healthy_deadline=MINUTE)


class Instance(Node):
    """It also answers for the checks, and plays the templates' hook."""

    def __init__(self, *tasks, type="service", update=POLICY, **fields):
        self.passing, self.held, self.turn = True, {}, 0
        tasks = tasks or (make_task(),)
        super().__init__(*tasks, type=type, update=update, services=(Service("web"),), **fields)
        for task in tasks:
            self.tell(events.RunStarted(ID, task.name))

    def tell(self, event):
        if isinstance(event, events.TaskPrepared) and self.held.pop(event.task, None):
            super().tell(events.TemplatesHeld(ID, event.task, ""))
        super().tell(event)
        if self.machine.state.allocations and self.alloc.checks_pass is None:
            self.check(self.passing)
        if self.machine.state.allocations and self.alloc.delivered_version < self.alloc.version:
            super().tell(events.Delivered(ID, self.alloc.version))

    @property
    def alloc(self):
        return self.machine.get(ID)

    @property
    def stage(self):
        return self.report.template_restart and self.report.template_restart.stage

    @property
    def stopping(self):
        return [name for name, task in self.alloc.tasks.items() if task.must_end]

    def messages(self, task="main"):
        return [each.message for each in self.report.task_states[task].events]

    def check(self, passing):
        self.passing = passing
        self.tell(
            events.ServicesChanged(ID, (ServiceEndpoint(passing=passing),), frozenset(), passing)
        )

    def change(self, digest, task="main"):
        self.held[task] = digest
        self.tell(events.TemplatesHeld(ID, task, digest))

    def wait(self, seconds):
        self.now += seconds * SECOND
        self.tell(events.Poll())

    def give_turn(self):
        self.hear(restart_turn=self.report.template_restart.asked_at)

    def exit(self, task="main"):
        self.tell(events.RunExited(ID, task, Exit(1)))
        self.tell(events.RunDiscarded(ID, task))
        self.wait(1)

    def come_back(self, task="main", passing=True):
        self.exit(task)
        self.passing = passing
        self.tell(events.RunStarted(ID, task))
        self.check(passing)


def restarted(passing=True, **fields):
    node = Instance(**fields)
    node.change("b")
    node.give_turn()
    node.come_back(passing=passing)
    return node


def test_it_waits_for_its_turn_and_keeps_it_for_min_healthy_time():
    node = Instance()
    node.change("b")
    node.wait(3600)
    assert (node.stage, node.stopping, node.report.out_of_service) == ("waiting", [], False)
    assert "waits for its turn" in node.messages()[-1]
    node.give_turn()
    node.wait(3600)  # a slow stop counts neither for it nor against it
    assert (node.stage, node.stopping, node.report.out_of_service) == ("restarting", ["main"], True)
    node.come_back()
    node.wait(9)
    assert node.stage == "restarting"
    node.wait(2)
    assert (node.stage, node.stopping) == (None, [])


def test_a_turn_for_an_earlier_change_is_not_taken():
    node = restarted()
    node.wait(11)
    node.change("c")
    assert (node.stage, node.stopping) == ("waiting", [])


@pytest.mark.parametrize("health_check", ["checks", "manual", "task_states"])
def test_failing_checks_fail_it_at_the_deadline(health_check):
    node = restarted(False, update=UpdatePolicy(1, health_check, 10 * SECOND, MINUTE))
    node.wait(61)
    assert node.stage == (None if health_check == "task_states" else "failed")


def test_one_that_has_failed_takes_the_next_change_at_once_and_halts_until_it_is_healthy():
    node = restarted(passing=False)
    node.wait(61)
    assert "Checks not passing" in node.report.template_restart.reason
    node.change("c")
    assert (node.stage, node.stopping) == ("failed", ["main"])
    node.come_back()
    node.wait(9)
    assert node.stage == "failed"
    node.wait(2)
    assert node.stage is None


def test_one_that_has_failed_may_recover_by_itself():
    node = restarted(passing=False)
    node.wait(3600)
    node.check(True)
    node.wait(11)
    assert node.stage is None


def test_a_change_during_a_healthy_restart_goes_to_the_back_of_the_queue():
    node = restarted()
    node.change("c")
    assert (node.stage, node.stopping) == ("restarting", [])
    node.wait(11)
    assert (node.stage, node.stopping) == ("waiting", [])


def test_one_whose_checks_fail_needs_no_turn():
    node = Instance()
    node.change("b")
    node.check(False)
    assert (node.stage, node.stopping) == ("restarting", ["main"])


def test_a_change_cuts_the_delay_after_a_crash_short():
    node = Instance(restart=RestartPolicy(attempts=2, delay=10 * MINUTE))
    node.exit()
    assert node.asked(instructions.StartRun) == ["main"]
    node.change("b")
    assert (node.stage, node.asked(instructions.StartRun)) == ("restarting", ["main", "main"])


def test_a_change_that_is_undone_restarts_nothing():
    node = Instance()
    node.change("b")
    asked_at = node.report.template_restart.asked_at
    node.change("")
    node.hear(restart_turn=asked_at)
    assert (node.stage, node.stopping) == (None, [])


def test_one_turn_serves_every_task_whose_templates_changed():
    node = Instance(make_task(), make_task("other"), make_task("third"))
    node.change("b")
    node.change("b", "other")
    node.give_turn()
    assert node.stopping == ["main", "other"]


def test_a_sidecar_that_crashes_into_new_values_does_not_take_the_main_task_down():
    sidecar = make_task("side", lifecycle=Lifecycle("prestart", sidecar=True))
    node = Instance(sidecar, make_task(), restart=RestartPolicy(attempts=2, delay=0))
    node.change("b")
    node.change("b", "side")
    node.come_back("side")
    assert (node.stage, node.stopping) == ("restarting", [])
    node.wait(11)
    assert (node.stage, node.stopping) == ("waiting", [])


def test_a_new_agent_keeps_its_place_and_restarts_only_once_it_has_the_files():
    node = Instance()
    node.change("b")
    asked = node.report.template_restart
    node.start_agent()
    node.tell(events.RunStarted(ID, "main"))
    node.give_turn()
    assert (node.report.template_restart, node.stopping) == (asked, [])
    node.change("b")
    assert node.stopping == ["main"]


def test_a_halt_and_its_end_are_task_events():
    node = Instance()
    node.change("b")
    node.hear(restart_halted_by="0123456789")
    node.hear(restart_halted_by="0123456789")
    node.hear()
    assert node.messages()[-2:] == [
        "The restart is halted, since allocation 01234567 failed with new values",
        "The restart is no longer halted",
    ]
    assert sum("is halted" in each for each in node.messages()) == 1


def test_a_new_allocation_is_judged_if_the_servers_ask():
    class Replacement(Instance):
        def hear(self):
            super().hear(template_restart=TemplateRestart("restarting"))

    node = Replacement()
    node.check(False)
    node.wait(61)
    assert node.stage == "failed"


@pytest.mark.parametrize("fields", [{"type": "batch"}, {"update": UpdatePolicy(max_parallel=0)}])
def test_batch_work_and_max_parallel_0_take_no_turns(fields):
    assert not template_restarts.takes_turns(Instance(**fields).alloc.tasks["main"])


def test_nothing_takes_turns_at_level_1():
    node = Instance()
    assert template_restarts.takes_turns(node.alloc.tasks["main"])
    node.machine.membership.cluster_id = ""
    node.wait(1)
    assert not template_restarts.takes_turns(node.alloc.tasks["main"])
