"""What is forgotten, and what must not be."""

import dataclasses

from steppe_fsm import commands
from steppe_fsm.handlers import gates, gc
from steppe_fsm.handlers.gc import COLLECTABLE
from steppe_model.base import HOUR
from steppe_model.spec.job import Periodic, ReschedulePolicy
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World


def collect(world, age=0):
    for table in COLLECTABLE:
        world.apply(commands.Collect(table, tuple(world.state.tables[table]), world.now - age))


def sizes(world):
    """Of every table and index. A namespace keeps its one row of usage."""
    state = world.state
    tables = {name: len(table) for name, table in state.tables.items() if name != "recent_usage"}
    return tables | index_sizes(state.indexes)


def index_sizes(index):
    if hasattr(index, "__len__"):
        return len(index)
    if dataclasses.is_dataclass(index):
        names = (each.name for each in dataclasses.fields(index) if each.compare)
        return {name: index_sizes(getattr(index, name)) for name in names}
    return index


def test_a_year_of_launches_leaves_the_state_flat(monkeypatch):
    monkeypatch.setattr(gates, "KEPT_RESULTS", 1)  # so that the year goes past this limit too
    world = World()
    world.add_node("n1")
    revision = world.submit(make_job(type="batch", periodic=Periodic(("@daily",)))).job_revision
    seen = []
    for _ in range(365):
        world.now += 24 * HOUR
        world.apply(commands.LaunchDue(("default", "web"), revision, world.now))
        world.settle()
        (running,) = (each for each in world.state.allocs.values() if each.live)
        world.report(running, "complete")
        collect(world, 4 * HOUR)
        seen.append(sizes(world))
    assert seen[-1] == seen[1]
    assert seen[-1]["jobs"] == 2
    world.check()


def test_finished_and_failed_work_of_a_live_job_is_kept_so_that_it_is_not_run_again():
    world = World()
    world.add_node("n1")
    never = ReschedulePolicy(unlimited=False)
    job = make_job(type="batch", group=make_group(count=3, reschedule=never))
    world.run(job)
    done, failed, running = world.live()
    world.report(done, "complete")
    world.report(failed, "failed")
    world.settle()
    collect(world)
    world.run(job)
    assert [each.id for each in world.live()] == [running.id]


def test_replaced_allocations_purged_jobs_and_down_nodes_go():
    world = World()
    world.add_node("n1")
    world.run(make_job())
    world.run_nodes()
    world.run(make_job(task=make_task(script="other")))
    world.run_nodes()
    collect(world, HOUR)
    assert len(world.allocs()) == 2
    collect(world)
    assert [each.job_version for each in world.allocs()] == [1]
    world.stop_job(purge=True)
    world.silence("n1")
    world.settle()
    collect(world)
    assert sizes(world) == sizes(World())


def test_a_system_jobs_failure_goes_with_its_node():
    world = World()
    world.add_node("gone")
    world.run(make_job(type="system"))
    world.report(world.live()[0], "failed")  # as when its machine shuts down
    world.silence("gone")
    world.advance(3600)
    for table in ("nodes", "allocs"):
        world.apply(commands.Collect(table, tuple(world.state.tables[table]), world.now))
    assert not world.allocs()


def test_a_large_job_is_forgotten_over_several_entries(monkeypatch):
    monkeypatch.setattr(gc, "DELETES_AT_ONCE", 3)  # one of which records the job's result
    world = World()
    world.add_node("n1")
    world.run(make_job(type="batch", count=5, task=make_task(cpu=10)))
    for each in world.live():
        world.report(each, "complete")
    world.apply(commands.Collect("jobs", (("default", "web"),), world.now))
    assert (len(world.state.jobs), len(world.state.allocs)) == (0, 3)
    world.check()
    collect(world)
    assert (len(world.state.allocs), len(world.state.versions)) == (0, 0)
