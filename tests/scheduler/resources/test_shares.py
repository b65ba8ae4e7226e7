"""Shares of a device, and counted resources, from the job to the state."""

import itertools
import random

import pytest
from msgspec.structs import replace

from steppe_fsm.store.usage import Usage
from steppe_model.spec.task import Affinity, DeviceRequest
from steppe_model.state.node import Node
from steppe_scheduler.cluster.guarantees import least_share
from steppe_scheduler.resources.amounts import DEVICES, Shortage, amount_of
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.building import blocked, commit, configure, hosts, start
from tests.scheduler.gpus import LICENCES, add_node, asking, cards, gpu, held, task_with
from tests.support.quotas import limit
from tests.support.records import make_facts, make_group
from tests.support.reports import succeed
from tests.support.world import World


def one_node(*devices):
    world = World()
    add_node(world, "n", *devices)
    return world


def explained(world, id):
    explainer = world.scheduler.explainer(world.job(id), world.now)
    while explainer.step():
        pass
    return explainer.findings[0].explanation


@pytest.mark.parametrize(
    ("request_", "thousandths"),
    [
        (gpu(fraction=0.29), 290),
        (gpu(fraction=2 / 3), 666),
        (gpu(fraction=1.0), 1000),
        (gpu(memory_mb=4096), 250),
        (gpu(memory_mb=4097), 251),
        (gpu(memory_mb=1), 1),
        (gpu(memory_mb=16384), 1000),
    ],
)
def test_what_a_request_takes_of_a_card(request_, thousandths):
    world = one_node(cards("a"))
    world.run(asking("job", request_))
    assert held(world, "job") == {"a": thousandths}


def test_shares_fill_one_card_before_they_open_another():
    world = one_node(cards("a", "b", "c"))
    world.run(asking("quarters", gpu(fraction=0.25), count=5))
    world.run(asking("whole", gpu(), count=2))
    assert held(world, "quarters") == {"a": 1000, "b": 250}
    assert held(world, "whole") == {"c": 1000}
    assert blocked(world, "whole")


def test_two_cards_leftovers_are_no_share_and_the_job_starts_when_one_has_room():
    world = one_node(cards("a", "b"))
    world.run(asking("big", gpu(fraction=0.6), count=2))
    world.run(asking("half", gpu(fraction=0.5)))
    assert not world.live("half")
    found = explained(world, "half")
    assert [each.detail for each in found.refusals] == ['no single suitable "gpu" has 0.5 free']
    assert found.suggestion == 'Lower the fraction of device "gpu" of task "main" to 0.4.'
    succeed(world, world.live("big")[1])
    assert held(world, "half") == {"b": 500}


def test_memory_is_a_share_of_the_card_that_serves_it():
    world = World()
    add_node(world, "unknown", cards("u", memory=None))
    add_node(world, "small", cards("s", memory="8 GiB"))
    add_node(world, "medium", cards("m", memory="24 GiB"))
    add_node(world, "large", cards("l", memory="40960 MiB"))
    world.run(asking("job", gpu(memory_mb=10240), count=7))
    assert held(world, "job") == {"m": 2 * 417, "l": 4 * 250}
    assert [(each.nodes, each.detail) for each in explained(world, "job").refusals] == [
        (2, "0 suitable, wanted 1 with 10240 MB of memory"),
        (2, "at best short by 0.25 devices: 0 devices free, wanted 0.25"),
    ]


def test_an_affinity_outweighs_the_fullest_card():
    world = one_node(cards("a"), cards("b", model="A100"))
    world.run(asking("first", gpu(fraction=0.5)))
    liked = (Affinity("${device.model}", "=", "A100"),)
    world.run(asking("second", gpu(fraction=0.5, affinities=liked)))
    assert (held(world, "first"), held(world, "second")) == ({"a": 500}, {"b": 500})


def test_a_node_of_the_first_release_gets_no_share():
    world = World()
    world.add_node("old", devices=(cards("a"),))
    world.run(asking("job", gpu(fraction=0.5)))
    assert not world.live("job")
    assert "fraction needs level 2" in explained(world, "job").refusals[0].detail


def test_apply_refuses_a_share_that_another_plan_has_taken():
    world = one_node(cards("a"))
    (late,) = start(world, asking("late", gpu(fraction=0.5)))
    world.scheduler = Scheduler(world.state)  # a new leader, which knows nothing of that plan
    (early,) = start(world, asking("early", gpu(fraction=0.501)))
    assert (commit(world, early), commit(world, late)) == ("", "devices")


def test_preemption_frees_enough_of_one_card_by_what_each_victim_holds():
    world = World()
    configure(world, preempt_batch=True)
    add_node(world, "n", cards("a", memory="8 GiB"), cards("b", memory="16 GiB", model="A"))
    world.run(asking("low", gpu(memory_mb=4096), count=6, priority=10))
    world.run(asking("high", DeviceRequest("nvidia/gpu/A", fraction=0.5), priority=90))
    assert held(world, "high") == {"b": 500}
    assert held(world, "low") == {"a": 1000, "b": 500}


@pytest.mark.parametrize("seed", range(5))
def test_a_group_fits_exactly_when_some_choice_of_cards_does(seed):
    rng = random.Random(seed)
    node = Node("n", make_facts(devices=(cards("a", "b", "c"),)))
    for _ in range(200):
        taken = {each: rng.choice((0, 0, 200, 400, 500, 700, 1000)) for each in "abc"}
        wanted = [rng.choice((200, 300, 400, 500, 600, 1000)) for _ in range(rng.randint(1, 4))]
        requests = [gpu(fraction=each / 1000) if each < 1000 else gpu() for each in wanted]
        tasks = tuple(task_with(each, name=f"t{n}") for n, each in enumerate(requests))
        demand = Demand(make_group(tasks=tasks), oversubscribe=False)
        is_possible = any(
            all(
                taken[card] + sum(w for w, on in zip(wanted, choice, strict=True) if on == card)
                <= 1000
                for card in "abc"
            )
            for choice in itertools.product("abc", repeat=len(wanted))
        )
        grant = demand.assign(node, Usage(devices=taken), (), rng)
        assert isinstance(grant, Shortage) != is_possible, (taken, wanted)
        if is_possible:
            assert demand.amount(0)[DEVICES] == amount_of(grant)[DEVICES] == sum(wanted)


def test_a_counted_resource_is_handed_out_by_the_unit_under_one_id():
    world = one_node(LICENCES)
    world.run(asking("job", DeviceRequest("matlab", 2000), count=3))
    assert held(world, "job") == {"matlab": 4_000_000}
    world.run(asking("rest", DeviceRequest("matlab", 1000)))
    assert not hosts(world, "rest")  # the units are kept for the job's third allocation
    world.run(asking("job", DeviceRequest("matlab", 2000), count=2))
    world.run(asking("one", DeviceRequest("matlab")))
    assert (hosts(world, "rest"), hosts(world, "one")) == (["n"], [])
    assert world.state.indexes.capacity.devices == {("", "matlab", ""): 5_000_000}
    world.check()


@pytest.mark.parametrize("fields", [{"count": 5001}, {"fraction": 0.5}])
def test_a_node_without_enough_whole_units_does_not_qualify(fields):
    world = one_node(LICENCES)
    world.run(asking("job", DeviceRequest("matlab", **fields)))
    assert [each.rule for each in explained(world, "job").refusals] == ['device "matlab"']


def test_explain_does_not_add_licences_to_the_free_gpus():
    world = one_node(cards("a"), LICENCES)
    world.run(asking("job", gpu(), count=2))
    explainer = world.scheduler.explainer(world.job("job"), world.now, "n")
    while explainer.step():
        pass
    details = {each.rule: each.detail for each in explainer.judgements[0].verdicts}
    assert "devices" not in details
    assert details["ports and hardware"] == 'too few suitable "gpu" are wholly free'


def test_a_guarantee_counts_the_gpus_of_a_task_that_also_has_licences():
    group = make_group(task=task_with(gpu(count=2), DeviceRequest("matlab", 5)))
    assert least_share(Demand(group, oversubscribe=False), World().scheduler.occupancy) == (
        100,
        100,
        2000,
    )


def test_a_quota_makes_a_licence_float_over_the_nodes():
    world = World()
    for name in "abc":
        add_node(world, name, replace(LICENCES, count=5))
    limit(world, "default", devices={"matlab": 5000})
    world.run(asking("job", DeviceRequest("matlab", 2), count=4))
    assert hosts(world, "job") == ["a", "b"]
    world.report(world.live("job")[0], "complete")
    world.settle()
    assert (len(world.allocs("job")), len(world.live("job"))) == (3, 2)
