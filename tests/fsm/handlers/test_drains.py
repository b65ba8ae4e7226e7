import pytest

from steppe_fsm.commands import SetDrain
from steppe_fsm.handlers import drains
from steppe_model.api.nodes import DrainRequest
from steppe_model.base import HOUR
from steppe_model.spec.job import MigratePolicy
from steppe_model.state.node import Drain
from tests.scheduler.reconcile.stage import (
    Upgraded,
    cluster,
    deploy,
    drain,
    end,
    fresh,
    judge,
    pending,
    release,
    scale,
)
from tests.support.records import make_job
from tests.support.world import World

STOP_FIRST = MigratePolicy(stop_first=True)


def loaded(*jobs):
    """Everything runs on n0, and "spare" is empty but for system jobs."""
    stops_first = any((job.groups[0].migrate or MigratePolicy()).stop_first for job in jobs)
    world = cluster(1, Upgraded if stops_first else World)
    for job in jobs:
        deploy(world, job)
    world.add_node("spare")
    world.run_nodes()
    return world


def left(world, id="web"):
    return [each for each in world.live(id) if each.node_id == "n0"]


def status(world):
    return world.state.nodes["n0"].last_drain.status


def test_an_empty_node_is_drained_at_once_and_stays_ineligible():
    world = cluster(1)
    world.apply(SetDrain(DrainRequest("n0", Drain(HOUR), meta={"message": "new disk"})))
    node = world.state.nodes["n0"]
    assert (node.drain, node.eligible) == (None, False)
    assert (node.last_drain.status, node.last_drain.meta) == ("complete", {"message": "new disk"})


def test_services_leave_as_their_replacements_turn_healthy():
    world = loaded(release(count=5, migrate=MigratePolicy(max_parallel=2, stop_first=True)))
    assert len(drain(world, "n0").eval_ids) == 1
    for remaining in (3, 2, 1, 0):
        assert len(left(world)) == remaining
        waiting = pending(world)[0]
        world.report(waiting, "running")
        world.settle()
        assert len(left(world)) == remaining
        judge(world, [waiting])
    world.run_nodes()
    assert (status(world), len(world.live())) == ("complete", 5)


def test_max_parallel_spans_all_draining_nodes():
    world = cluster(2, memory_mb=200)
    deploy(world, release(count=4))
    world.add_node("spare")
    drain(world, "n0")
    drain(world, "n1")
    assert len(pending(world)) == 1


@pytest.mark.parametrize("trouble", ["unhealthy", "no room"])
def test_a_migration_that_goes_wrong_holds_the_rest_until_the_deadline(trouble):
    world = loaded(release(count=3, migrate=STOP_FIRST))
    if trouble == "no room":
        world.silence("spare")
    drain(world, "n0", 600)
    judge(world, pending(world), healthy=False)
    world.advance(599)
    assert len(left(world)) == 2
    world.advance(1)
    assert left(world) == []
    assert drains.due(world.state.nodes["n0"]) == world.now + drains.OVERDUE.wait_for_data


def test_scenario_11_drained_means_exited():
    world = loaded(release(count=1))
    (slow,) = world.live()
    drain(world, "n0")
    judge(world, pending(world))
    world.advance(20)
    assert (fresh(world, slow).desired_status, status(world)) == ("stop", "draining")
    end(world, slow, "complete")
    assert status(world) == "complete"


def test_even_a_forced_drain_waits_for_the_exits():
    world = loaded(release(), make_job("work", "batch"), make_job("daemon", "system"))
    drain(world, "n0", -1)
    assert left(world) == left(world, "work") == left(world, "daemon") == []
    assert status(world) == "draining"
    world.run_nodes()
    assert status(world) == "complete"


def test_batch_work_may_finish_and_system_jobs_go_last():
    world = loaded(release(count=1), make_job("work", "batch"), make_job("daemon", "system"))
    drain(world, "n0")
    world.run_nodes()
    assert [len(left(world, id)) for id in ("web", "work", "daemon")] == [0, 1, 1]
    end(world, *left(world, "work"), "complete")
    assert (left(world, "daemon"), status(world)) == ([], "draining")
    world.run_nodes()
    assert (status(world), len(world.allocs("work"))) == ("complete", 1)


def test_batch_work_that_outlasts_the_deadline_runs_again_elsewhere():
    world = loaded(make_job("work", "batch"))
    drain(world, "n0", 60)
    world.advance(60)
    world.run_nodes()
    assert [each.node_id for each in world.live("work")] == ["spare"]


def test_without_a_deadline_batch_work_has_all_the_time_it_needs():
    world = loaded(make_job("work", "batch"))
    drain(world, "n0", 0)
    world.advance(86_400)
    assert (len(left(world, "work")), status(world)) == (1, "draining")


@pytest.mark.parametrize("seconds", [-1, 60])
def test_system_jobs_can_be_spared(seconds):
    world = loaded(release(), make_job("daemon", "system"))
    drain(world, "n0", seconds, ignore_system_jobs=True)
    world.run_nodes()
    assert (status(world), len(left(world, "daemon"))) == ("complete", 1)


@pytest.mark.parametrize("mark_eligible", [False, True])
def test_cancelling_leaves_the_rest_in_place(mark_eligible):
    world = loaded(release())
    drain(world, "n0")
    world.apply(SetDrain(DrainRequest("n0", mark_eligible=mark_eligible)))
    world.run_nodes()
    world.advance(7200)
    assert (status(world), len(left(world))) == ("canceled", 2)
    assert world.state.nodes["n0"].eligible is mark_eligible


def test_a_new_deadline_counts_from_now():
    world = loaded(make_job("work", "batch"))
    started = world.now
    drain(world, "n0", 60)
    world.advance(30)
    drain(world, "n0")
    node = world.state.nodes["n0"]
    assert (node.drain.started_at, drains.due(node)) == (started, world.now + HOUR)


def test_a_node_that_dies_is_drained():
    world = loaded(release())
    drain(world, "n0")
    world.silence("n0")
    assert status(world) == "complete"


def test_a_drain_and_a_rollout_both_finish():
    world = loaded(release(count=4))
    world.run(release("v1", 4))
    drain(world, "n0")
    world.run_nodes()
    assert [(each.node_id, each.job_version) for each in world.live()] == [("spare", 1)] * 4
    assert (status(world), world.job().stable) == ("complete", True)


def test_scaling_down_during_a_drain_keeps_to_max_parallel():
    world = loaded(release(count=6, migrate=STOP_FIRST))
    drain(world, "n0")
    scale(world, 3)
    assert len(left(world)) == 2
