from collections import Counter

import pytest
from msgspec.structs import replace

from steppe_fsm.codec import snapshot
from steppe_fsm.commands import SetSchedulerConfig
from steppe_model.api.cluster import SetSchedulerConfigRequest
from steppe_model.base import HOUR, MINUTE
from steppe_model.errors import InvalidError, NotFoundError
from steppe_model.spec.job import (
    DisconnectPolicy,
    EphemeralDisk,
    Periodic,
    ReschedulePolicy,
    UpdatePolicy,
)
from steppe_model.spec.task import Constraint, Service
from steppe_scheduler.simulation import Scenario, simulate
from steppe_scheduler.simulation.sandbox import Sandbox
from tests.scheduler.reconcile.chaos import NODES, Chaos
from tests.scheduler.reconcile.stage import cluster, deploy, drain, release
from tests.support.records import make_group, make_job, make_task

BIG = make_task(memory_mb=1000)


def forecast(world, **scenario):
    return simulate(snapshot.load(snapshot.capture(world.state)), Scenario(**scenario))


def counts(world, **scenario):
    """By job, without zeroes."""
    return {
        each.job_id: dict(+Counter(each.counts | {"waiting": each.waiting}))
        for each in forecast(world, **scenario).groups
    }


def two_datacenters(*jobs):
    """Each node has room for two big tasks and some small ones."""
    world = cluster(0)
    for name in ("a", "b"):
        world.add_node(name, datacenter=f"dc-{name}", memory_mb=2500)
    for job in jobs:
        deploy(world, job)
    return world


def test_a_drain_moves_what_fits_and_leaves_the_rest_waiting():
    world = cluster(1, memory_mb=3500)
    deploy(world, make_job(count=3, task=BIG))
    world.add_node("small", memory_mb=2500)
    deploy(world, make_job("daemon", "system"))
    assert counts(world, drained_nodes=("n0",)) == {
        "daemon": {"stopped": 1},
        "web": {"moved": 2, "stopped": 1, "waiting": 1},
    }
    web = forecast(world, drained_nodes=("n0",)).groups[1]
    assert (web.shifts[0].from_node, web.shifts[0].to_node) == ("n0", "small")
    assert web.failure.dimension_exhausted == {"memory": 1}


def test_a_drain_waits_for_each_handover_and_no_longer():
    world = cluster(1)
    deploy(world, release(count=2, services=(Service("web", "nomad"),)))
    world.add_node("spare")
    assert counts(world, drained_nodes=("n0",)) == {"web": {"moved": 2}}
    drain(world, "n0")
    sandbox = Sandbox(world.state)
    sandbox.run()
    assert [each.node_id for each in world.state.allocs.values() if each.live] == ["spare"] * 2
    assert sandbox.now - world.now < MINUTE


def test_batch_work_is_taken_to_outlast_the_drain():
    world = cluster(1)
    deploy(world, make_job(type="batch"))
    world.add_node("spare")
    assert counts(world, drained_nodes=("n0",)) == {"web": {"moved": 1}}


@pytest.mark.parametrize(
    "disconnect", [None, DisconnectPolicy(HOUR), DisconnectPolicy(HOUR, False)]
)
def test_added_nodes_make_up_for_a_lost_datacenter(disconnect):
    world = two_datacenters(release(count=4, task=BIG, disconnect=disconnect))
    lost = {"lost_datacenters": ("dc-b",)}
    assert counts(world, **lost) == {"web": {"stopped": 2, "waiting": 2}}
    assert counts(world, **lost, add_nodes=1, like="a") == {"web": {"moved": 2}}


def test_a_twin_gets_system_jobs_and_waiting_work_but_nothing_pinned_to_its_model():
    pinned = (Constraint("${attr.unique.hostname}", "=", "a"),)
    world = two_datacenters(
        make_job("pinned", count=3, task=BIG, constraints=pinned),
        make_job(count=3, task=BIG),
        make_job("daemon", "system"),
    )
    assert counts(world, add_nodes=2, like="a") == {
        "daemon": {"placed": 2},
        "pinned": {"waiting": 1},
        "web": {"placed": 1},
    }
    assert forecast(world, add_nodes=2, like="a").groups[1].waited_before == 1


def test_a_job_that_would_preempt():
    world = two_datacenters(make_job(count=4, task=BIG, priority=20))
    urgent = make_job("urgent", task=BIG, priority=80)
    assert counts(world, jobs=(urgent,)) == {"urgent": {"waiting": 1}}
    config = replace(world.state.scheduler_config, preempt_service=True)
    world.apply(SetSchedulerConfig(SetSchedulerConfigRequest(config)))
    assert counts(world, jobs=(urgent,)) == {
        "urgent": {"placed": 1},
        "web": {"preempted": 1, "stopped": 1, "waiting": 1},
    }


def test_a_rollout_is_played_to_its_end_through_promotion():
    policy = UpdatePolicy(canary=1)
    world = two_datacenters(release(update=policy))
    assert counts(world, jobs=(release("v1", 4, update=policy),)) == {
        "web": {"placed": 1, "replaced": 3}
    }
    assert counts(world, jobs=(release(count=2, update=policy),)) == {
        "web": {"updated": 2, "stopped": 1}
    }
    assert counts(world, jobs=(release(update=policy),)) == {}


def test_auto_revert_does_not_hide_a_version_that_cannot_be_placed():
    policy = UpdatePolicy(auto_revert=True)
    world = two_datacenters(release(update=policy))
    huge = release(update=policy, task=make_task(memory_mb=9000))
    assert counts(world, jobs=(huge,)) == {"web": {"waiting": 1}}


def test_a_periodic_job_is_tried_with_one_launch():
    nightly = make_job("nightly", "batch", 5, task=BIG, periodic=Periodic(("@daily",)))
    assert counts(two_datacenters(), jobs=(nightly,)) == {
        "nightly/next-launch": {"placed": 4, "waiting": 1}
    }


def test_a_system_job_that_suits_no_node_waits_only_if_it_is_being_tried():
    daemon = make_job("daemon", "system", datacenters=("dc-b",))
    assert counts(two_datacenters(daemon), drained_nodes=("b",)) == {"daemon": {"stopped": 1}}
    assert counts(two_datacenters(), drained_nodes=("b",), jobs=(daemon,)) == {
        "daemon": {"waiting": 1}
    }


def test_what_is_already_under_way_is_not_counted():
    world = two_datacenters(release())
    world.run(release("v1"))
    world.submit(make_job("other"))
    assert counts(world, add_nodes=1, like="a") == {}


def test_names_that_match_nothing_or_too_much():
    world = cluster(2)
    with pytest.raises(NotFoundError, match='did you mean "n1"'):
        forecast(world, drained_nodes=("n11",))
    with pytest.raises(InvalidError, match="matches 2 nodes"):
        forecast(world, add_nodes=1, like="n")
    with pytest.raises(NotFoundError, match='did you mean "dc1"'):
        forecast(world, lost_datacenters=("dc11",))
    with pytest.raises(InvalidError, match="would be lost with its datacenter"):
        forecast(world, lost_datacenters=("dc1",), add_nodes=1, like="n0")


@pytest.mark.parametrize("seed", range(18))
def test_from_any_state_it_counts_what_a_drain_then_does(seed):
    chaos = Chaos(seed)
    world = chaos.world
    for _ in range(40):
        chaos.step()
        world.settle()
    scenario = {"drained_nodes": (NODES[seed % 5],)}
    assert forecast(world, **scenario) == forecast(world, **scenario)

    def play():
        for _ in range(8):
            world.run_nodes()
            world.advance(1000)
        return {(e.group, e.index, e.canary, e.node_id) for e in world.live()}

    chaos.heal()
    before = play()
    fates = Counter(s.fate for g in forecast(world, **scenario).groups for s in g.shifts)
    drain(world, NODES[seed % 5])
    after = play()
    assert fates["moved"] + fates["replaced"] + fates["stopped"] == len(before - after)
    assert fates["moved"] + fates["replaced"] + fates["placed"] == len(after - before)


def test_a_drain_moves_migrating_data_and_starts_no_work_twice():
    world = cluster(1)
    world.run(release(count=1, ephemeral_disk=EphemeralDisk(migrate=True)))
    once = make_group(reschedule=ReschedulePolicy(unlimited=False))
    world.run(make_job("once", "batch", group=once))
    world.add_node("spare")
    assert counts(world, drained_nodes=("n0",)) == {"once": {"stopped": 1}, "web": {"moved": 1}}
