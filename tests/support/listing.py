"""Reading a World's queue as its users do, and running it to its end."""

from steppe_model.base import SECOND
from steppe_scheduler.admission.listing import Listing
from steppe_scheduler.admission.snapshot import QueueSnapshot
from steppe_scheduler.slicing import finish
from tests.support.gangs import report_ready, succeed


def everyone(namespace):
    return True


def answer_of(steps):
    return finish(steps, 1 << 60)[0]


def snapshot_of(world, planned=None):
    for _ in world.scheduler.queue.catching_up(world.now, for_reader=True):
        pass
    return QueueSnapshot(world.scheduler.queue, world.now, planned)


def listed(world, may_read=everyone):
    """Every row, by job id, in order."""
    listing = Listing(snapshot_of(world), world.now, may_read)
    rows, following = answer_of(listing.page(may_read, 0, 100_000))
    assert not following
    return {each.job_id: each for each in rows}


def start_all(world):
    world.settle()
    waiting = (it for it in world.state.allocs.values() if it.gang_id and not it.gang_started)
    for job_id in {each.job_id for each in waiting}:
        report_ready(world, job_id)
    world.run_nodes()


def run_to_limits(world):
    """Ends each allocation at its limit. Returns when each job next got an allocation."""
    known, starts = set(world.state.allocs), {}
    for _ in range(200):
        start_all(world)
        ends = {}
        for each in world.state.allocs.values():
            if each.id not in known:
                known.add(each.id)
                starts.setdefault(each.job_id, each.create_time)
            limit = world.state.version_of(each).job.group(each.group).max_run_duration
            if each.live and limit:
                ends.setdefault(each.create_time + limit, []).append(each)
        if not ends:
            return starts
        world.advance((min(ends) - world.now) / SECOND)
        for each in ends[min(ends)]:
            succeed(world, each)
    raise AssertionError("the work does not end")
