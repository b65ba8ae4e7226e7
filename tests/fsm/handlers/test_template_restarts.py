"""Which allocations the servers let restart for a changed template, and when they halt."""

import pytest

from steppe_fsm import commands
from steppe_fsm.arguments import SetDrain
from steppe_model.base import MINUTE
from steppe_model.spec.job import DisconnectPolicy, ReschedulePolicy, UpdatePolicy
from steppe_model.spec.task import Constraint
from steppe_model.state.allocation import TemplateRestart
from steppe_model.state.node import Drain
from tests.scheduler.reconcile.stage import steer
from tests.support.records import make_group, make_job, make_task
from tests.support.reports import cluster, collect, launch, start, tell

NEVER = ReschedulePolicy(attempts=0, interval=MINUTE, delay_function="constant", unlimited=False)


def job_of(count=4, max_parallel=1, type="service", **fields):
    fields |= {"count": count} if type == "service" else {}
    return make_job(type=type, group=make_group(update=UpdatePolicy(max_parallel), **fields))


def group(nodes=4, **fields):
    world = cluster(nodes)
    launch(world, job_of(**fields))
    world.run_nodes()
    return world, world.live()


def report(world, allocation, stage, changes=0, **fields):
    restart = TemplateRestart(stage, asked_at=1, changes=changes)
    fields.setdefault("out_of_service", stage != "waiting")
    return start(world, allocation, template_restart=restart, **fields)


def ask(world, allocations, **fields):
    for each in allocations:
        report(world, each, "waiting", **fields)


def turns(world):
    """Those that may restart now."""
    return [it.id for it in world.live() if it.restart_stage == "waiting" and it.has_restart_turn]


def halted(world):
    return [it.id for it in world.live() if it.restart_stage == "waiting" and it.restart_halted_by]


def ids(*allocations):
    return [each.id for each in allocations]


def crash(world, allocation):
    restart = report(world, allocation, "restarting").template_restart
    tell(world, allocation, "failed", template_restart=restart)


@pytest.mark.parametrize("type", ["service", "system"])
def test_max_parallel_restart_at_a_time_and_each_keeps_its_turn_until_it_is_healthy(type):
    world, (a, b, c, d) = group(max_parallel=2, type=type)
    ask(world, (a, b, c, d))
    assert turns(world) == ids(a, b)
    report(world, a, "restarting", out_of_service=False)
    assert turns(world) == ids(b)
    start(world, a)
    assert turns(world) == ids(b, c)
    world.check()


def test_a_failure_halts_the_others_until_it_has_recovered():
    world, (a, b, c, d) = group(max_parallel=2)
    report(world, a, "failed")
    ask(world, (b, c, d))
    assert (turns(world), halted(world)) == ([], ids(b, c, d))
    ask(world, (b, c, d), changes=1)
    assert turns(world) == []
    start(world, a)
    assert (turns(world), halted(world)) == (ids(b, c), [])


def test_the_halt_holds_while_the_failed_one_is_collected_and_replaced():
    world, (a, b, c, d) = group(max_parallel=2)
    ask(world, (a, b, c, d))
    crash(world, a)
    report(world, b, "restarting")
    start(world, b)  # it began before the halt, so its success proves nothing
    for _ in range(2):
        world.advance(3600)
        collect(world)
        (new,) = [each for each in world.live() if each.index == a.index]
        assert (new.restart_stage, turns(world), halted(world)) == ("restarting", [], ids(c, d))
        crash(world, new)
    assert [each.id for each in world.allocs() if each.restart_stage == "failed"] == [new.id]
    world.advance(3600)
    start(world, world.live()[-1])
    assert turns(world) == ids(c, d)
    world.check()


def test_the_halt_holds_when_an_operator_stops_the_failed_one():
    world, (a, b, c, d) = group(max_parallel=2)
    report(world, a, "failed")
    ask(world, (b, c, d))
    world.stop_alloc(a)
    tell(world, a, "complete")
    collect(world)
    assert (turns(world), halted(world)) == ([], ids(b, c, d))


@pytest.mark.parametrize("type", ["service", "system"])
def test_a_further_change_replaces_the_failed_one_at_once_and_first(type):
    world, (a, b, c, _) = group(type=type)
    ask(world, (a, b, c))
    crash(world, a)
    assert len(world.live()) == 3
    report(world, b, "waiting", changes=1)
    assert (len(world.live()), turns(world)) == (4, [])
    start(world, world.live()[-1])
    assert turns(world) == ids(b)


def test_a_further_change_lifts_the_halt_of_one_that_is_never_replaced():
    world, (a, b, c, d) = group(reschedule=NEVER)
    ask(world, (a, b))
    crash(world, a)
    ask(world, (c, d))  # late, for the same change
    world.advance(3600)
    collect(world)
    assert (turns(world), halted(world)) == ([], ids(b, c, d))
    report(world, b, "waiting", changes=1)
    assert (turns(world), halted(world)) == (ids(b), [])


@pytest.mark.parametrize(("seconds", "is_halted"), [(5, True), (3600, False)])
def test_an_old_failure_does_not_halt_a_later_change(seconds, is_halted):
    world, (a, b, *_) = group(reschedule=NEVER)
    crash(world, a)
    world.advance(seconds)
    ask(world, [b])
    assert (halted(world), turns(world)) == ((ids(b), []) if is_halted else ([], ids(b)))


def test_an_instance_that_is_out_of_service_counts():
    world, (a, b, c, _) = group(max_parallel=2)
    start(world, a, out_of_service=True)
    ask(world, (b, c))
    assert turns(world) == ids(b)
    start(world, a)
    assert turns(world) == ids(b, c)


def test_an_instance_that_awaits_its_reschedule_counts():
    world, (a, b, *_) = group()
    tell(world, a, "failed")
    ask(world, [b])
    assert turns(world) == []
    world.advance(60)
    assert turns(world) == []
    start(world, world.live()[-1])
    assert turns(world) == ids(b)


def test_instances_that_find_no_room_hold_nobody_up():
    world = cluster(1)
    running = launch(world, job_of(count=50, task=make_task(memory_mb=1024)))
    assert 0 < len(running) < 50
    ask(world, running)
    assert turns(world) == ids(running[0])


def test_those_that_are_all_out_of_service_still_get_their_turns():
    world, (a, b, c, d) = group()
    for each in (a, b, c, d):
        start(world, each, out_of_service=True)
    ask(world, (a, b, c, d), out_of_service=True)
    assert turns(world) == ids(a)
    start(world, a)
    assert turns(world) == ids(b)


def test_a_drain_and_a_restart_do_not_take_two_out_at_once():
    world, (a, b, c, d) = group()
    assert len({each.node_id for each in (a, b, c, d)}) == 4
    ask(world, (a, c))
    world.apply(commands.SetDrain(SetDrain(b.node_id, Drain(0))))
    world.settle()
    report(world, a, "restarting")
    assert world.state.allocs[b.id].live
    start(world, a)
    new = world.live()[-1]
    assert (new.index, new.id != b.id, turns(world)) == (b.index, True, [])
    start(world, new)
    assert turns(world) == ids(c)


def test_a_drain_that_waits_for_room_does_not_hold_up_the_others():
    world, (a, b) = group(2, count=2, constraints=(Constraint(operator="distinct_hosts"),))
    world.apply(commands.SetDrain(SetDrain(a.node_id, Drain(0))))
    world.settle()
    ask(world, (a, b))
    assert (ids(*world.live()), turns(world)) == (ids(a, b), ids(b))


@pytest.mark.parametrize("update", [UpdatePolicy(canary=1), UpdatePolicy(start_first=True)])
@pytest.mark.parametrize("ends", [False, True])
def test_a_bad_release_that_is_withdrawn_leaves_no_halt(update, ends):
    world = cluster()
    old = launch(world, make_job(group=make_group(count=2, update=update)))
    world.run(make_job(group=make_group(count=2, update=update, task=make_task(script="bad"))))
    new = world.live()[-1]
    restart = TemplateRestart("restarting" if ends else "failed")
    tell(world, new, "failed" if ends else "running", template_restart=restart, out_of_service=True)
    ask(world, old)
    steer(world, "fail")
    assert (ids(*world.live()), halted(world), len(turns(world))) == (ids(*old), [], 1)


def test_no_turn_is_given_between_two_batches_of_a_deployment():
    world, old = group()
    world.run(job_of(task=make_task(env={"version": "2"})))
    ask(world, [each for each in old if world.state.allocs[each.id].live])
    for _ in old:
        start(world, world.live()[-1])
        assert turns(world) == []


@pytest.mark.parametrize("disconnect", [None, DisconnectPolicy(MINUTE * 600)])
def test_a_silent_node_gives_up_its_turn(disconnect):
    world, (a, b, *_) = group(disconnect=disconnect)
    ask(world, (a, b))
    world.silence(a.node_id)
    world.advance(60)
    assert turns(world) == []
    start(world, world.live()[-1])
    assert turns(world) == ids(b)
