"""A gang stops whole, and runs again whole under its group's policy."""

import pytest

from steppe_fsm import commands
from steppe_model.api.nodes import DrainRequest
from steppe_model.base import HOUR, MINUTE, SECOND
from steppe_model.spec.job import DisconnectPolicy, ReschedulePolicy
from steppe_model.spec.task import Constraint, RestartPolicy
from steppe_model.state.allocation import AllocationReport
from steppe_model.state.node import Drain
from steppe_model.state.outcome import TIMED_OUT
from steppe_model.state.result import batch_failure, current_allocations
from steppe_scheduler.scheduler import Scheduler
from steppe_wire.allocation_results import failures_among
from tests.scheduler.building import configure, sized
from tests.support.gangs import (
    NO_RESCHEDULE,
    NO_RESTART,
    SLOT,
    attempts,
    gang,
    let_exit,
    members,
    report_ready,
    run_members,
    running,
    slots,
)
from tests.support.records import make_job, make_task

ONCE_MORE = ReschedulePolicy(1, HOUR, 20 * SECOND, "constant", unlimited=False)


def drain(world, node_id, deadline=-1):
    world.apply(commands.SetDrain(DrainRequest(node_id, Drain(deadline))))


def preempt(world, member):
    configure(world, preempt_service=True)
    here = (Constraint("${node.unique.id}", "=", member.node_id),)
    (eval_id,) = world.submit(sized("urgent", SLOT, priority=90, constraints=here)).eval_ids
    world.evaluate(world.state.evals[eval_id])


TAKEN_AWAY = {
    "lost": lambda world, member: world.silence(member.node_id),
    "stopped": lambda world, member: world.stop_alloc(member),
    "drained": lambda world, member: drain(world, member.node_id),
    "preempted": preempt,
}
ENDS = TAKEN_AWAY | {"failed": lambda world, member: world.report(member, "failed")}


@pytest.mark.parametrize("type", ["batch", "service"])
@pytest.mark.parametrize("end", ENDS)
def test_the_entry_that_ends_one_member_stops_the_others(type, end):
    world, first = running(gang(3, type=type), nodes=4)
    ENDS[end](world, first[1])
    assert not members(world)
    assert {each.modify_index for each in world.allocs("train")} == {world.state.index}
    if end != "preempted":
        assert "train.app[1] " in world.state.allocs[first[0].id].desired_description
        assert world.state.allocs[first[0].id].desired_description.endswith(end)
    world.advance(15 if end == "failed" else 0)
    second = members(world)
    assert [each.previous_id for each in second] == [each.id for each in first]
    assert {each.gang_id for each in second} == {second[0].gang_id} != {first[0].gang_id}
    world.check()


def test_restart_comes_before_reschedule_and_each_counts_once_for_the_gang():
    restart = RestartPolicy(attempts=2, interval=HOUR, delay=7 * SECOND)
    world, current = running(gang(3, restart=restart, reschedule=ONCE_MORE))
    for delay in (7, 7, 20, 7, 7):
        world.report(current[2], "failed")
        world.report(current[0], "failed")  # as its peer has gone
        let_exit(world)
        world.advance(delay - 1)
        assert not members(world)
        assert world.job("train").status == "pending"
        world.advance(1)
        current = run_members(world)
        assert len(current) == 3
    world.report(current[2], "failed")
    world.report(current[0], "failed")
    let_exit(world)
    world.advance(2 * 3600)
    stored, last = (
        world.job("train"),
        current_allocations(world.job("train"), world.allocs("train")),
    )
    assert (attempts(world), stored.result) == (6, "failed")
    assert batch_failure(stored, last) == f"Allocation train.app[2] ({current[2].id}) is failed."
    assert [each.index for each in failures_among(last, stored.job)] == [2]


def test_restart_mode_delay_waits_for_the_next_interval():
    restart = RestartPolicy(1, MINUTE, SECOND, "delay")
    world, current = running(gang(2, restart=restart, reschedule=NO_RESCHEDULE))
    for delay in (1, 59, 1):
        world.report(current[0], "failed")
        let_exit(world)
        world.advance(delay - 0.5)
        assert not members(world)
        world.advance(0.5)
        current = run_members(world)
    assert attempts(world) == 4


def test_a_change_in_place_takes_no_restart_from_a_gang_that_is_never_rescheduled():
    world, first = running(gang(2, reschedule=NO_RESCHEDULE))
    world.report(first[0], "failed")
    let_exit(world)
    world.run(gang(2, reschedule=NO_RESCHEDULE, priority=60))
    assert world.job("train").status == "pending"
    world.advance(15)
    assert [each.gang_restarts for each in members(world)] == [1, 1]


def test_a_gang_that_ran_out_of_time_is_not_restarted():
    world, first = running(gang(2, reschedule=NO_RESCHEDULE))
    report = AllocationReport(first[0].id, "failed", f"{TIMED_OUT} of 1h")
    world.apply(commands.ReportAllocations(first[0].node_id, (report,)))
    let_exit(world)
    world.advance(600)
    assert (attempts(world), world.job("train").result) == (1, "failed")


@pytest.mark.parametrize("end", TAKEN_AWAY)
def test_being_taken_away_neither_uses_an_attempt_nor_gives_one_back(end):
    world, current = running(gang(2, restart=NO_RESTART, reschedule=ONCE_MORE), nodes=3)
    world.report(current[0], "failed")
    let_exit(world)
    world.advance(20)
    current = run_members(world)
    TAKEN_AWAY[end](world, current[1])
    world.report(current[0], "failed")  # as its peer has gone
    let_exit(world)
    world.settle()
    world.report(run_members(world)[0], "failed")
    let_exit(world)
    world.advance(600)
    assert (attempts(world), world.job("train").result) == (3, "failed")


@pytest.mark.parametrize("end", ["stopped", "drained", "preempted"])
@pytest.mark.parametrize("has_started", [True, False])
def test_a_gang_that_forbids_retries_never_starts_twice(end, has_started):
    world = slots(3)
    world.run(gang(2, restart=NO_RESTART, reschedule=NO_RESCHEDULE))
    first = run_members(world) if has_started else members(world)
    TAKEN_AWAY[end](world, first[0])
    world.settle()
    assert attempts(world) == 1
    for each in first:
        if has_started:
            world.report(each, "complete")
        else:
            unstarted = AllocationReport(each.id, "complete")
            world.apply(commands.ReportAllocations(each.node_id, (unstarted,)))
    world.advance(600)
    outcome = attempts(world), world.job("train").result
    assert outcome == ((1, "failed") if has_started else (2, ""))


@pytest.mark.parametrize("type", ["batch", "service"])
@pytest.mark.parametrize("has_new_leader", [False, True])
def test_a_lost_slot_does_not_go_to_another_job_while_the_rest_idle(type, has_new_leader):
    world, first = running(gang(4, type=type))
    world.run(make_job("small", "batch", task=make_task(cpu=SLOT)))
    world.report(first[3], "failed")
    world.advance(5)
    let_exit(world)
    if has_new_leader:
        world.scheduler = Scheduler(world.state)
        world.run(make_job("later", "batch", task=make_task(cpu=SLOT)))
    world.advance(10)
    assert len(members(world)) == 4
    assert not world.allocs("small") and not world.allocs("later")


def test_the_room_is_given_up_with_the_last_attempt():
    world, first = running(gang(2, restart=NO_RESTART, reschedule=NO_RESCHEDULE))
    world.run(sized("small", SLOT, count=2))
    world.report(first[0], "failed")
    world.settle()
    assert len(world.live("small")) == 2


@pytest.mark.parametrize("count", [3, 2])
def test_a_new_attempt_does_not_start_beside_the_processes_of_the_old(count):
    world, first = running(gang(3, type="service"))
    world.run(gang(count, type="service", script="new"))
    report_ready(world)
    for each in first:
        assert not any(member.gang_started for member in members(world))
        world.report(each, "complete")
    assert [member.gang_started for member in members(world)] == [True] * count


def test_a_drain_moves_a_service_at_once_and_lets_batch_work_finish():
    for type, expected in (("service", 2), ("batch", 1)):
        world, first = running(gang(3, type=type), nodes=4)
        drain(world, first[2].node_id, HOUR)
        world.settle()
        assert (attempts(world), len(members(world))) == (expected, 3)


def test_a_service_member_that_exits_is_a_failure():
    world, first = running(gang(2, type="service"))
    world.report(first[0], "complete")
    world.advance(14)
    assert not members(world)
    world.advance(1)
    assert [each.gang_restarts for each in members(world)] == [1, 1]


WAITING = DisconnectPolicy(lost_after=MINUTE, replace=False)


@pytest.mark.parametrize("type", ["batch", "service"])
@pytest.mark.parametrize("returns", [True, False])
def test_with_lost_after_the_gang_waits_for_a_silent_member(type, returns):
    world, first = running(gang(2, type=type, disconnect=WAITING), nodes=3)
    world.silence(first[0].node_id)
    world.advance(59)
    assert [each.id for each in members(world)] == [each.id for each in first]
    if returns:
        world.register(first[0].node_id)
        world.report(first[0], "running")
    world.advance(1)
    assert (attempts(world), len(members(world))) == (1 if returns else 2, 2)


@pytest.mark.parametrize("type", ["batch", "service"])
def test_no_attempt_starts_while_a_member_of_the_last_is_unknown(type):
    world, first = running(gang(2, type=type, disconnect=WAITING), nodes=3)
    world.silence(first[0].node_id)
    world.report(first[1], "failed")
    world.advance(59)
    assert (attempts(world), world.job("train").result) == (1, "")
    world.advance(1)
    assert attempts(world) == 2


def test_the_next_attempt_waits_until_a_cut_off_node_has_stopped_its_member():
    policy = DisconnectPolicy(stop_on_client_after=MINUTE)
    world, first = running(gang(2, disconnect=policy), nodes=3)
    world.silence(first[0].node_id)
    world.advance(59)
    assert attempts(world) == 1
    world.advance(1)
    assert attempts(world) == 2
