"""The node's state machine, one event at a time."""

from random import Random

import msgspec
import pytest

from steppe_client.config import NodeConfig
from steppe_client.runner import events, instructions
from steppe_client.runner.events import Exit
from steppe_client.runner.membership import Membership
from steppe_client.runner.node import STARTUP_SYNC_TIMEOUT, NodeMachine
from steppe_client.runner.records import AllocationRecord
from steppe_model.base import SECOND
from steppe_model.node_protocol.stream import ToNode
from steppe_model.spec.job import ReschedulePolicy, StoredJob
from steppe_model.spec.task import Lifecycle, RestartPolicy
from steppe_model.state.allocation import Allocation
from tests.support.records import make_facts, make_group, make_job, make_task

ID = "alloc"
ANSWERS = {
    instructions.Prepare: events.Prepared,
    instructions.PrepareTask: events.TaskPrepared,
    instructions.CleanUp: events.CleanedUp,
}


class Node:
    """It answers for the disk and the hooks, and leaves the driver's part to the test."""

    now = 1000 * SECOND

    def __init__(self, *tasks, type="batch", takeover_index=0, **fields):
        fields.setdefault("restart", RestartPolicy(attempts=0))
        job = make_job(type=type, group=make_group(tasks=tasks, **fields))
        self.job, self.record, self.disk_error = StoredJob(job), None, ""
        self.takeover_index = takeover_index
        self.start_agent()
        self.hear()

    def start_agent(self):
        stored = [msgspec.msgpack.decode(self.record, type=AllocationRecord)] if self.record else []
        membership = Membership("boot", cluster_id="cluster")
        self.machine = NodeMachine(NodeConfig("data"), membership, stored, Random(0))
        self.given = []
        self.tell(events.FactsMeasured(make_facts()))
        self.tell(events.Connecting())

    def hear(self, gangs=(), **fields):
        alloc = Allocation(ID, job_id=self.job.job.id, group="app", create_index=5, **fields)
        message = ToNode(
            jobs=(self.job,),
            allocations=(alloc,),
            complete=True,
            takeover_index=self.takeover_index,
            gangs=gangs,
        )
        self.tell(events.Received(message))

    def tell(self, event):
        for each in self.machine.handle(event, self.now) + self.machine.flush():
            self.given.append(each)
            if isinstance(each, instructions.Save):
                self.record = self.record if self.disk_error else each.record
                self.tell(events.Saved(ID, self.disk_error))
            elif answer := ANSWERS.get(type(each)):
                self.tell(answer(ID, *([each.task] if hasattr(each, "task") else [])))

    def asked(self, kind):
        return [each.task for each in self.given if isinstance(each, kind)]

    @property
    def report(self):
        return [each.report for each in self.given if isinstance(each, instructions.Report)][-1]


def unanswered(task):
    return events.StartFailed(ID, task, "Driver Failure", "no answer")


def test_a_start_without_an_answer_hides_no_success():
    node = Node(make_task())
    node.tell(unanswered("main"))
    assert node.asked(instructions.RecoverRun) == ["main"]
    node.tell(events.RunExited(ID, "main", Exit()))
    node.tell(events.RunDiscarded(ID, "main"))
    assert (node.report.client_status, node.report.succeeded) == ("complete", True)


def test_a_start_that_left_no_run_fails_with_its_own_error():
    node = Node(make_task())
    node.tell(unanswered("main"))
    node.tell(events.RunMissing(ID, "main"))
    assert node.asked(instructions.StartRun) == ["main"]
    assert node.report.client_status == "failed"
    assert "cannot start: no answer" in node.report.client_description


def test_batch_work_gets_no_chance_to_exit_0_on_a_signal_that_the_disk_cannot_note():
    node = Node(make_task())
    node.tell(events.RunStarted(ID, "main"))
    node.disk_error = "No space left on device"
    node.hear(desired_status="stop")
    assert (node.asked(instructions.SignalRun), node.asked(instructions.KillRun)) == ([], ["main"])


@pytest.mark.parametrize("order", [("main", "side"), ("side", "main")])
@pytest.mark.parametrize(("code", "status"), [(0, "complete"), (1, "failed")])
def test_a_sidecar_that_a_reboot_took_leaves_the_result_to_the_main_task(order, code, status):
    node = Node(make_task(), make_task("side", lifecycle=Lifecycle("prestart", sidecar=True)))
    node.tell(events.RunStarted(ID, "side"))
    node.tell(events.RunStarted(ID, "main"))
    node.start_agent()
    found = {
        "main": events.RunExited(ID, "main", Exit(code)),
        "side": events.RunMissing(ID, "side"),
    }
    for name in order:
        node.tell(found[name])
    for name in order:
        node.tell(events.RunDiscarded(ID, name))
    node.hear()
    assert (node.report.client_status, node.report.succeeded) == (status, code == 0)


def test_a_result_is_offered_though_a_full_disk_refused_to_store_that_there_is_one():
    node = Node(make_task())
    queued = msgspec.msgpack.decode(node.record, type=AllocationRecord)
    queued.prepared = queued.admitted = False
    queued.tasks["main"].run_id = ""
    node.record = msgspec.msgpack.encode(queued)
    node.start_agent()
    node.hear(desired_status="stop", client_status="complete")
    assert not node.report.has_result
    assert instructions.SendResult(ID, 1, is_announced=False) in node.given


@pytest.mark.parametrize(("first", "status"), [("main", "complete"), ("side", "failed")])
def test_a_sidecars_failure_counts_only_while_there_is_work_left(first, status):
    sidecar = make_task("side", lifecycle=Lifecycle("prestart", sidecar=True))
    node = Node(make_task(leader=True), make_task("peer"), sidecar)
    for name in ("side", "main", "peer"):
        node.tell(events.RunStarted(ID, name))
    exits = {"main": Exit(interrupted=False), "side": Exit(1), "peer": Exit(143, 15)}
    for name in sorted(exits, key=lambda each: each != first):
        node.tell(events.RunExited(ID, name, exits[name]))
        node.tell(events.RunDiscarded(ID, name))
    assert node.report.client_status == status


def restarted_before_its_task_began():
    node = Node(make_task(), type="service")
    node.start_agent()
    node.tell(events.RunMissing(ID, "main"))
    return node


def test_a_new_agent_does_not_start_what_the_servers_hold_to_have_ended():
    node = restarted_before_its_task_began()
    node.hear(client_status="failed")
    assert node.asked(instructions.StartRun) == []
    assert node.report.client_status == "complete"


def test_a_new_agent_goes_on_without_servers_that_are_silent():
    node = restarted_before_its_task_began()
    node.tell(events.Disconnected(STARTUP_SYNC_TIMEOUT - 1))
    assert node.asked(instructions.StartRun) == []
    node.tell(events.Disconnected(STARTUP_SYNC_TIMEOUT))
    assert node.asked(instructions.StartRun) == ["main"]


def test_a_successor_does_not_redo_what_its_predecessor_here_has_just_finished():
    node = Node(make_task())
    node.tell(events.RunStarted(ID, "main"))
    node.tell(events.RunExited(ID, "main", Exit()))
    node.tell(events.RunDiscarded(ID, "main"))
    successor = Allocation("next", job_id=node.job.job.id, group="app", predecessors=(ID,))
    heard = events.Received(ToNode(jobs=(node.job,), allocations=(successor,)))
    assert node.machine.handle(heard, 1000 * SECOND) == []
    assert "has succeeded" in node.machine.get("next").record.waiting_for


def test_a_task_whose_start_is_under_way_waits_for_its_turn_to_stop():
    node = Node(make_task(leader=True), make_task("peer"), type="service")
    node.tell(events.RunStarted(ID, "main"))
    node.hear(desired_status="stop")
    node.tell(events.RunStarted(ID, "peer"))
    assert node.asked(instructions.SignalRun) == ["main"]
    node.tell(events.RunExited(ID, "main", Exit()))
    assert node.asked(instructions.SignalRun) == ["main", "peer"]


def test_a_poststop_task_waits_for_what_a_failed_start_may_have_left():
    node = Node(make_task(), make_task("tidy", lifecycle=Lifecycle("poststop")), type="service")
    node.tell(unanswered("main"))
    assert node.asked(instructions.StartRun) == ["main"]
    node.tell(events.RunDiscarded(ID, "main"))
    assert node.asked(instructions.StartRun) == ["main", "tidy"]


def test_no_poststop_task_starts_after_an_end_that_was_reported_but_not_stored():
    node = Node(make_task(), make_task("tidy", lifecycle=Lifecycle("poststop")))
    node.tell(events.RunStarted(ID, "main"))
    node.start_agent()
    node.hear(client_status="failed")
    node.tell(events.RunExited(ID, "main", Exit(1)))
    assert not node.asked(instructions.PrepareTask)


def test_an_allocation_is_not_evicted_until_its_tasks_are_recovered():
    node = Node(make_task())
    node.tell(events.RunStarted(ID, "main"))
    node.start_agent()
    node.tell(events.DiskMeasured(10**10, 0, 100))
    node.tell(events.DirectoriesMeasured({ID: 10**10}))
    assert not node.machine.get(ID).record.stop
    node.tell(events.RunExited(ID, "main", Exit()))
    node.tell(events.RunDiscarded(ID, "main"))
    assert (node.report.client_status, node.report.succeeded) == ("complete", True)


ONCE = ReschedulePolicy(attempts=0, unlimited=False)


@pytest.mark.parametrize(
    ("takeover_index", "fields", "starts"),
    [
        (6, {"reschedule": ONCE}, False),
        (4, {"reschedule": ONCE}, True),
        (6, {}, True),
        (6, {"reschedule": ONCE, "restart": RestartPolicy(attempts=1)}, True),
        (6, {"reschedule": ONCE, "type": "service"}, True),
    ],
)
def test_work_that_forbids_retries_starts_only_on_the_instance_it_was_placed_on(
    takeover_index, fields, starts
):
    node = Node(make_task(), takeover_index=takeover_index, **fields)
    assert node.asked(instructions.StartRun) == (["main"] if starts else [])
    assert node.report.client_status == ("pending" if starts else "failed")


def test_a_finished_prestart_task_does_not_prove_that_the_main_one_never_started():
    node = Node(make_task(), make_task("init", lifecycle=Lifecycle("prestart")), reschedule=ONCE)
    node.tell(events.RunStarted(ID, "init", ""))
    node.takeover_index = 6
    node.start_agent()
    node.tell(events.RunExited(ID, "init", Exit()))
    node.tell(events.RunDiscarded(ID, "init", True))
    node.hear()
    assert node.asked(instructions.StartRun) == []
    assert node.report.client_status == "failed"


def test_a_takeover_leaves_a_run_that_is_on_record_to_end_as_it_did():
    node = Node(make_task(), reschedule=ONCE)
    node.takeover_index = 6
    node.start_agent()
    node.hear()
    node.tell(events.RunExited(ID, "main", Exit()))
    node.tell(events.RunDiscarded(ID, "main", True))
    assert (node.report.client_status, node.report.succeeded) == ("complete", True)
