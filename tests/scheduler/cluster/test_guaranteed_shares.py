"""Guarantees of GPUs, for requests whose share differs from card to card."""

import pytest

from steppe_model.base import HOUR
from steppe_model.spec.task import Constraint
from tests.scheduler.gpus import add_node, cards, gpu, task_with
from tests.scheduler.sharing import evicted, guarantee, run, running
from tests.support.records import make_group, make_job
from tests.support.world import World

APART = (Constraint(operator="distinct_hosts", value="true"),)
EIGHT_GIB = gpu(memory_mb=8192)  # a quarter of the large card, and all of a small one


def cluster(small_cards="a"):
    world = World()
    add_node(world, "large", cards("a", memory="32 GiB"))
    add_node(world, "small", cards(*small_cards, memory="8 GiB"))
    guarantee(world, "a", gpus=1)
    return world


def work(name, request, on="", priority=50, **group):
    namespace, _, id = name.rpartition("/")
    return make_job(
        id,
        "batch",
        group=make_group(task=task_with(request), **group),
        namespace=namespace or "default",
        priority=priority,
        constraints=(Constraint("${node.unique.id}", "=", on),) if on else (),
    )


def test_room_is_taken_back_only_on_a_card_where_the_share_is_within_the_guarantee():
    world = cluster()
    run(world, work("a/own", EIGHT_GIB, "large"), work("borrower", gpu(), "small"))
    run(world, work("a/owner", EIGHT_GIB, "small"))
    assert (evicted(world), world.refusals) == ({}, [])


@pytest.mark.parametrize(("gpus", "victims"), [(1, {}), (2, {"borrower": 2})])
def test_a_gang_counts_with_the_shares_that_its_members_really_get(gpus, victims):
    world = cluster()
    guarantee(world, "a", gpus=gpus)
    run(world, work("borrower", gpu(), count=2, gang=True))
    run(world, work("a/owner", EIGHT_GIB, count=2, gang=True, constraints=APART))
    assert (evicted(world), world.refusals) == (victims, [])
    if not victims:
        (blocked,) = world.state.open_evals(("a", "owner"))
        assert blocked.failures["app"].members_fitting < 2


@pytest.mark.parametrize("holds_a_quarter", [False, True])
def test_a_reservation_is_passed_only_on_a_card_where_the_share_is_within(holds_a_quarter):
    world = cluster("ab")
    if holds_a_quarter:
        run(world, work("a/own", EIGHT_GIB, "large"))
    guarantee(world, "b", gpus=1)
    run(world, work("b/early", gpu(), "small", max_run_duration=HOUR))
    run(world, work("head", gpu(count=2), priority=90), work("a/owner", EIGHT_GIB, "small"))
    assert ("owner" in running(world)) != holds_a_quarter
