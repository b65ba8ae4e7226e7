"""Rebalances in a World, as the server and its leader would run them."""

from collections import Counter

from steppe_fsm import commands
from steppe_fsm.handlers import rebalances
from steppe_scheduler.rebalance import keeping, progress
from steppe_scheduler.rebalance.planner import RebalancePlanner


def planner_for(world, *job_ids, compact=False):
    jobs = {key: "" for key in world.state.jobs if not job_ids or key[1] in job_ids}
    return RebalancePlanner(world.scheduler.queue, world.now, jobs, compact=compact)


def plan(world, *job_ids, compact=False):
    planner = planner_for(world, *job_ids, compact=compact)
    while planner.step():
        pass
    return planner.plan()


def start(world, moves, compact=False):
    """Returns the rebalance's id."""
    return str(world.apply(commands.StartRebalance(tuple(moves), compact)).written.index)


def _answer(work):
    while work.step():
        pass
    return work.answer


def advance(world):
    """The leader's rounds, until it has nothing to do. Returns whether it did anything."""
    before = world.state.rebalances.index
    for rebalance_id in [each.id for each in rebalances.running(world.state)]:
        while updates := _answer(
            progress.next_updates(
                world.scheduler.queue, world.state.rebalances[rebalance_id], world.now
            )
        ):
            world.apply(commands.AdvanceRebalance(rebalance_id, tuple(updates)))
            assert world.state.rebalances.index == world.state.index, f"{updates} were refused"
    return world.state.rebalances.index != before


def finish(world, healthy=True):
    """Only replacements are judged by `healthy`."""
    while advance(world):
        world.settle()
        for each in list(world.state.allocs.values()):
            if each.live and each.client_status == "pending":
                world.report(each, "running", healthy)
        world.settle()
        for each in list(world.state.allocs.values()):
            if not each.live and not each.ended:
                world.report(each, "complete")
        world.settle()


def rebalance(world, *job_ids, compact=False):
    """Plan, and make the moves. Returns the ended rebalance, or None if there were none."""
    moves = plan(world, *job_ids, compact=compact).moves
    if not moves:
        return None
    rebalance_id = start(world, moves, compact)
    finish(world)
    return world.state.rebalances[rebalance_id]


def keep_balanced(world, job_id="web"):
    """One look of the leader's. Returns the id of the rebalance that it began, if it did."""
    version = world.job(job_id)
    last = rebalances.last_automatic(world.state).get(version.key)
    if not keeping.is_due(version, last, world.now):
        return None
    command = _answer(keeping.next_rebalance(world.scheduler.queue, version, last, world.now))
    return str(world.apply(command).written.index) if command else None


def by_node(world, job_id="web"):
    return dict(Counter(each.node_id for each in world.live(job_id)))


def outcomes(world, rebalance_id):
    return [(it.status, it.description) for it in world.state.rebalances[rebalance_id].moves]
