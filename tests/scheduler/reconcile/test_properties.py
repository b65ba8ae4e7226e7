import os
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.scheduler.reconcile.chaos import NODES, Chaos
from tests.scheduler.reconcile.stage import deployment, evaluate, script, steer
from tests.support.invariants import check_handovers
from tests.support.records import make_task

SEEDS = range(int(os.environ.get("STEPPE_TEST_SEEDS", "36")))
STEPS = 80


def check_at_rest(world):
    """The scheduler has nothing left to do that it was not already told of."""
    if ("default", "web") in world.state.jobs:
        before = dict(world.state.allocs), dict(world.state.deployments)
        evaluate(world)
        assert (world.state.allocs, world.state.deployments) == before


def check_counts(world):
    latest = deployment(world)
    if latest is None or not latest.active:
        return
    for name, rollout in latest.groups.items():
        members = [e for e in world.live() if (e.deployment_id, e.group) == (latest.id, name)]
        reachable = [each for each in members if each.client_status != "unknown"]
        assert rollout.healthy == sum(
            each.healthy is True and not each.awaits_handover for each in reachable
        )
        if rollout.awaits_promotion:
            assert all(each.id in rollout.placed_canaries for each in members)


def check_one_to_a_place(world, on_every_node):
    places = Counter(
        (each.group, each.node_id) if on_every_node else (each.group, each.index, each.canary)
        for each in world.live()
        if on_every_node or not (each.client_status == "unknown" or each.awaits_handover)
    )
    assert set(places.values()) <= {1}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_converges(seed):
    chaos = Chaos(seed)
    world, on_every_node = chaos.world, chaos.job.runs_on_every_node
    for _ in range(STEPS):
        chaos.step()
        if chaos.rng.random() < 0.7:
            world.settle()
            check_at_rest(world)
            check_one_to_a_place(world, on_every_node)
        check_counts(world)
        check_handovers(world.state)

    chaos.heal()
    world.advance(61)  # what a node may not have stopped yet is replaced after a minute
    groups = (replace(each, tasks=(make_task(script="last"),)) for each in chaos.job.groups)
    last = replace(chaos.job, groups=tuple(groups))
    world.submit(last)
    for _ in range(2):
        world.run_nodes()
        latest = deployment(world)
        if latest and latest.active and "requires manual" in latest.status_description:
            steer(world, "promote")
        world.run_nodes()
    wanted = {
        (group.name, "last"): group.count * (len(NODES) if on_every_node else 1)
        for group in last.groups
        if group.count
    }
    assert Counter((each.group, script(world, each)) for each in world.live()) == wanted
    assert not any(each.canary for each in world.live())
    assert not any(each.active for each in world.state.deployments.values())
    assert world.state.indexes.draining == {}
    world.check()


def what_happened(before, after):
    """By group: how many allocations were created, stopped, and updated in place."""
    done = Counter()
    for id, new in after.items():
        old = before.get(id)
        done[new.group, "created"] += old is None
        # A system job's canary takes the place of an old allocation, as part of the same work.
        makes_way = old and new.next_id not in ("", old.next_id) and after[new.next_id].canary
        is_stopped = old and old.live and not new.live
        done[new.group, "stopped"] += bool(is_stopped and (old.migrate or not makes_way))
        done[new.group, "stopped"] += old is None and new.awaits_handover  # once it is healthy
        done[new.group, "updated"] += bool(old and new.live and old.desire_index < new.desire_index)
    return +done


def what_was_promised(work):
    said = Counter()
    for group, each in work.items():
        said[group, "created"] = each.place + each.destructive + each.migrate + each.canary
        said[group, "stopped"] = each.stop + each.destructive + each.migrate
        said[group, "updated"] = each.in_place
    return +said


@pytest.mark.parametrize("seed", SEEDS)
def test_submitting_a_job_does_what_its_plan_said(seed):
    chaos = Chaos(seed)
    world = chaos.world
    for _ in range(12):
        for _ in range(5):
            chaos.step()
            world.settle()
        chaos.step()  # its evaluation still waits
        stored = world.state.jobs.get(("default", "web"))
        job = stored.job if stored else chaos.job
        scaled = replace(job, groups=tuple(replace(each, count=1) for each in job.groups))
        job = chaos.rng.choice([job, scaled, chaos.random_job(), chaos.random_job()])
        before = dict(world.state.allocs)
        outcome = world.dry_run(job)[-1].outcome
        assert world.state.allocs == before

        (eval_id,) = world.submit(job).eval_ids
        world.evaluate(world.state.evals[eval_id])
        done = what_happened(before, world.state.allocs)
        assert done == what_was_promised(outcome.work)
        assert world.state.evals[eval_id].failures.keys() == outcome.failures.keys()


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_the_order_of_indexes_decides_nothing(seed):
    plain, shuffled = Chaos(seed), Chaos(seed)
    for _ in range(STEPS):
        indexes = shuffled.world.state.indexes
        for groups in (indexes.allocs_by_node, indexes.open_evals, indexes.revisions):
            for key, members in groups.items():
                groups[key] = dict.fromkeys(reversed(members))
        for chaos in (plain, shuffled):
            chaos.step()
            chaos.world.settle()
    assert shuffled.world.state.tables == plain.world.state.tables
