"""The order in which jobs get a quota's room, and what wakes them."""

import pytest

from steppe_fsm import commands
from steppe_model.spec.job import Network, Port
from steppe_model.state.cluster import Namespace
from steppe_scheduler.admission.quota_queue import QuotaQueue
from steppe_scheduler.simulation.leader import Leader
from tests.support.gangs import succeed
from tests.support.quotas import AT_LEVEL_2, limit
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World


@pytest.fixture
def world():
    world = World()
    for name in ("n1", "n2"):
        world.add_node(name, memory_mb=1000, attributes=AT_LEVEL_2)
    limit(world, "a", "b", memory_mb=400)
    yield world
    world.check()
    assert not world.refusals


def run(world, id, memory_mb=100, namespace="a", type="batch", count=1, **group):
    group = make_group(count=count, task=make_task(memory_mb=memory_mb), **group)
    world.now += 1
    return world.run(make_job(id, type, group=group, namespace=namespace))


def running(world):
    return sorted(each.job_id for each in world.state.allocs.values() if each.live)


def finish(world, id):
    found = next(each for each in world.state.allocs.values() if each.live and each.job_id == id)
    world.report(found, "running")
    succeed(world, found)
    world.settle()


def waits_for(world, id, namespace="a"):
    (blocked,) = world.state.open_evals((namespace, id))
    return "; ".join(blocked.failures["app"].quota_exhausted)


def test_only_room_in_its_quota_wakes_a_job(world):
    run(world, "first", 400, "b")
    run(world, "waiter")
    run(world, "stranger", namespace="default")
    before = world.runs
    finish(world, "stranger")
    world.add_node("n3")
    limit(world, "c", name="another", memory_mb=1)
    world.settle()
    assert world.runs == before
    finish(world, "first")
    assert (running(world), world.runs) == (["waiter"], before + 1)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("change", ["raise", "detach", "detach the other", "swap"])
def test_a_change_of_the_quota_wakes_its_jobs_under_any_leader(world, change, restarts):
    run(world, "first", 400, "b")
    for name in ("w1", "w2"):
        run(world, name)
    if restarts:
        Leader.__init__(world, world.state, world.now, world.rng)
        world.settle()
    if change == "raise":
        limit(world, memory_mb=600)
    elif change == "swap":
        limit(world, "a", name="larger", memory_mb=200)
    else:
        world.apply(commands.PutNamespace(Namespace("a" if change == "detach" else "b", quota="")))
    world.settle()
    assert running(world) == ["first", "w1", "w2"]


def test_a_job_no_longer_names_a_quota_that_has_gone(world):
    run(world, "huge", 5000)
    assert "never fit" in waits_for(world, "huge")
    world.apply(commands.PutNamespace(Namespace("a", quota="")))
    world.settle()
    assert waits_for(world, "huge") == ""


def test_one_task_that_ends_costs_one_run_however_many_wait(world):
    for number in range(60):
        run(world, f"j{number:02}", 400 - number % 3, "ab"[number % 2])
    before = world.runs
    for _ in range(10):
        finish(world, *running(world))
    assert (len(running(world)), world.runs) == (1, before + 10)


@pytest.mark.parametrize("namespace", ["a", "b"])
@pytest.mark.parametrize(
    "big", [{"memory_mb": 400}, {"count": 4, "gang": True}, {"memory_mb": 400, "type": "service"}]
)
def test_small_jobs_do_not_starve_a_big_one_ahead_of_them(world, namespace, big):
    run(world, "early", count=4, namespace=namespace)
    run(world, "big", **big)
    for number in range(4):
        run(world, f"small{number}", namespace=namespace)
        finish(world, "early")
    assert set(running(world)) == {"big"}


def test_batch_work_may_use_what_the_head_does_not_need(world):
    limit(world, memory_mb=2000, cpu=100_000)
    run(world, "filler", 900, "default", count=2)
    run(world, "big", 1000)
    world.add_node("small", memory_mb=500)
    run(world, "little", count=3)
    assert running(world).count("little") == 3


def test_a_service_is_not_held_behind_batch_work(world):
    run(world, "early", 300)
    run(world, "big", 400)
    assert "kept for other jobs" in run(world, "small").failures["app"].quota_exhausted[0]
    run(world, "web", type="service")
    assert running(world) == ["early", "web"]


@pytest.mark.parametrize("obstacle", ["quota", "service", "node", "port"])
def test_a_job_that_cannot_start_blocks_nobody(world, obstacle):
    limit(world, memory_mb=1500)
    port = {"network": Network(ports=(Port("own", 80),))}
    if obstacle == "service":
        run(world, "web", 600, type="service")
    elif obstacle == "port":
        run(world, "web", 10, "default", "service", count=2, **port)
    wanted = {"quota": {"memory_mb": 800, "count": 2, "gang": True}, "node": {"memory_mb": 1500}}
    run(world, "big", **wanted.get(obstacle, {"memory_mb": 950} | port))
    run(world, "small", 300, count=3)
    assert running(world).count("small") == 3
    assert ("never fit" in waits_for(world, "big")) == (obstacle == "quota")


def test_a_job_that_waits_for_its_quota_reserves_no_node(world):
    limit(world, memory_mb=1000)
    run(world, "early", 600)
    run(world, "filler", 600, "default")
    run(world, "big", 1000)
    run(world, "stranger", 400, "default", count=2)
    assert running(world) == ["early", "filler", "stranger", "stranger"]


def test_one_task_that_ends_looks_at_few_of_many_unequal_jobs(world, monkeypatch):
    for number in range(150):
        run(world, f"j{number:03}", 50 + number * 37 % 151, "ab"[number % 2])
    finish(world, running(world)[0])
    looked_at, is_held = set(), QuotaQueue._is_held

    def counting(self, account, entry, *rest):
        looked_at.add(entry.key)
        return is_held(self, account, entry, *rest)

    monkeypatch.setattr(QuotaQueue, "_is_held", counting)
    for _ in range(5):
        looked_at.clear()
        finish(world, running(world)[0])
        assert len(looked_at) < 50
    assert len(world.state.allocs) > 6


def test_a_job_that_fits_is_woken_behind_many_that_have_quota_but_no_node(world):
    limit(world, memory_mb=5000)
    run(world, "first", 500, count=4, gang=True)
    limit(world, memory_mb=2000)
    for number in range(30):
        run(world, f"wide{number}", 1001 + number)
    run(world, "small")
    assert "small" not in running(world)
    world.stop_job("first", namespace="a")
    world.run_nodes()
    assert running(world) == ["small"]
