"""Priority, then fair share, then due time."""

from collections import Counter

import pytest

from steppe_fsm import commands
from steppe_fsm.store.fair_share import HALF_LIFE
from steppe_model.base import SECOND
from steppe_model.spec.job import Dependency
from steppe_model.spec.task import DeviceRequest, Resources
from steppe_model.state.node import DeviceGroup
from steppe_scheduler.admission.fair_share import share_of
from steppe_scheduler.admission.order import place_of
from steppe_scheduler.admission.pending import PendingJobs
from tests.scheduler.admission.building import add_node, batch, cluster, finish, run, running
from tests.support.records import make_task
from tests.support.reports import succeed
from tests.support.world import World

HOUR = 3600


def one_by_one(world):
    """The order in which the waiting jobs start as each running one ends."""
    started = []
    while live := [each for each in world.state.allocs.values() if each.live]:
        world.now += SECOND
        started += finish(world, live[0].job_id, most=1)
    return started


def full(**weights):
    world = cluster(**weights)
    run(world, batch("full", 4))
    return world


def test_priority_comes_before_fair_share_and_length():
    world = full(fresh=1)
    run(world, batch("short", 4, 1, namespace="fresh"), batch("urgent", 4, 9 * HOUR, priority=51))
    assert one_by_one(world) == ["urgent", "short"]


def test_short_work_goes_first_and_work_with_no_limit_last():
    world = full()
    run(world, batch("none", 4), batch("hour", 4, HOUR), batch("minute", 4, 60))
    assert one_by_one(world) == ["minute", "hour", "none"]


@pytest.mark.parametrize(("limit", "wait"), [(HOUR, HOUR), (0, 24 * HOUR), (99 * HOUR, 24 * HOUR)])
def test_long_work_gives_way_for_no_longer_than_its_limit_or_a_day(limit, wait):
    world = full()
    run(world, batch("long", 4, limit))
    world.advance(wait - 61)
    run(world, batch("early", 4, 60))
    world.advance(2)
    run(world, batch("late", 4, 60))
    assert one_by_one(world) == ["early", "long", "late"]


def test_a_new_version_keeps_its_place():
    world = full()
    run(world, batch("first", 4), batch("filler", 3))
    world.advance(10)
    run(world, batch("second", 4), batch("first", 4, meta={"new": "version"}))
    assert [each for each in one_by_one(world) if each != "filler"] == ["first", "second"]


def test_waiting_for_another_job_earns_no_place():
    world = full()
    run(world, batch("before", 4), batch("after", 4, depends_on=(Dependency("full"),)))
    world.advance(10)
    run(world, batch("other", 4))
    assert one_by_one(world) == ["before", "other", "after"]


def test_equal_jobs_start_in_order_though_room_comes_free_while_a_later_one_is_planned():
    world = full()
    run(world, batch("j0"), batch("j1"))
    world.now += 1
    (late,) = world.submit(batch("j2")).eval_ids
    succeed(world, world.live("full")[0], settle=False)
    outcome = world.evaluate(world.state.evals[late])
    assert outcome.failures["app"].dimension_exhausted == {"queue: an equal job is ahead": 1}
    assert finish(world) == ["j0", "j1", "j2"]


def test_a_line_goes_on_when_its_first_job_is_stopped():
    world = full()
    run(world, *(batch(f"j{number}", 4) for number in range(3)))
    world.stop_job("j0")
    world.stop_job("j1", purge=True)
    assert one_by_one(world) == ["j2"]


def test_of_a_thousand_equal_jobs_only_the_first_is_compared_with_the_nodes():
    world = full()
    run(world, *(batch(f"j{number}", 4) for number in range(1000)))
    runs = world.runs
    assert finish(world, "full") == ["j0"]
    assert world.runs - runs <= 2
    assert list(world.blocked_evals._table.rows_of) == [("default", "j1")]


def test_a_second_teams_few_jobs_do_not_wait_for_the_first_teams_backlog():
    world = cluster(a=1, b=1)
    run(world, *(batch(f"a{number}", namespace="a") for number in range(60)))
    run(world, *(batch(f"b{number}", namespace="b") for number in range(3)))
    started = one_by_one(world)
    assert max(started.index(f"b{number}") for number in range(3)) < 6
    assert [each for each in started if each[0] == "a"] == [f"a{n}" for n in range(4, 60)]


@pytest.mark.parametrize("as_sweeps", [False, True])
def test_namespaces_share_the_cluster_by_weight(as_sweeps):
    world = cluster(4, a=3, b=1)
    for name in "ab":
        if as_sweeps:
            run(world, batch(name, count=80, namespace=name))
        else:
            run(world, *(batch(f"{name}{number}", namespace=name) for number in range(80)))
    for turn in range(48):
        world.now += SECOND
        live = [each for each in world.state.allocs.values() if each.live]
        if turn >= 16:
            assert Counter(each.namespace for each in live)["a"] in (11, 12, 13)
        finish(world, live[0].job_id, most=1)


def test_usage_is_of_the_dominant_resource_and_halves_in_a_day():
    world = cluster(0, a=2)
    add_node(world, "gpus", devices=(DeviceGroup("nvidia", "gpu", "x", ("g0", "g1")),))
    task = make_task(resources=Resources(cpu=100, devices=(DeviceRequest("gpu"),)))
    run(world, batch("train", task=task, namespace="a"))
    world.now += HALF_LIFE
    share = share_of(world.state, "a", world.now)
    assert share == (2, 0.5, pytest.approx(0.25, rel=1e-3))
    assert share.usage == pytest.approx(0.375, rel=1e-3)
    finish(world, "train")
    later = share_of(world.state, "a", world.now + HALF_LIFE)
    assert later == (2, 0, pytest.approx(0.125, rel=1e-3))
    world.stop_job("train", namespace="a")
    world.settle()
    world.apply(commands.DeleteNamespace("a"))
    assert not world.state.recent_usage


def test_yesterdays_use_counts_against_a_namespace():
    world = cluster(a=1, b=1)
    run(world, batch("yesterday", 4, namespace="a"))
    world.advance(5 * HOUR)
    finish(world, "yesterday")
    run(world, batch("full", 4), batch("a", 4, namespace="a"), batch("b", 4, namespace="b"))
    assert one_by_one(world) == ["b", "a"]


def test_large_jobs_get_no_more_than_their_share_against_small_ones():
    world = cluster(4, a=1, b=1)
    run(world, *(batch(f"a{n}", 4, 8 * HOUR, 4, gang=True, namespace="a") for n in range(12)))
    run(world, batch("b", 1, 2 * HOUR, count=700, namespace="b"))
    used = Counter()
    for _ in range(60):
        world.advance(2 * HOUR)
        for each in [each for each in world.state.allocs.values() if each.live]:
            used[each.namespace] += each.grant.cpu
            if each.namespace == "b" or world.now - each.create_time >= 8 * HOUR * SECOND:
                succeed(world, each, settle=False)
        world.settle()
    assert 0.4 <= used["a"] / used.total() <= 0.6
    assert used.total() > 0.9 * 60 * 16_000


def test_a_level_1_cluster_keeps_no_usage_and_still_shares_what_is_held():
    world = World(level=1)
    add_node(world, "n0")
    run(world, batch("job"))
    assert not world.state.recent_usage
    assert share_of(world.state, "default", world.now).usage == 0.25


def test_pending_evaluations_go_by_fair_share_too():
    world, pending = cluster(a=1, b=1), PendingJobs()
    run(world, batch("held", namespace="a"))
    jobs = [batch("a", namespace="a"), batch("b", namespace="b"), batch("web", type="service")]
    for job in jobs:
        (eval_id,) = world.submit(job).eval_ids
        pending.add(job.key, place_of(world.state, world.state.evals[eval_id], world.now))
    order = []
    while first := pending.first(world.state, world.now):
        order.append(first[1][1])
        pending.discard(first[1])
    assert order == ["web", "b", "a"]
    assert running(world) == {"held"}
