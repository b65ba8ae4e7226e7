"""Scoring keeps GPUs usable."""

import pytest

from steppe_model.spec.job import Spread
from steppe_model.spec.task import Affinity, DeviceRequest
from steppe_scheduler import budget
from tests.scheduler.building import configure, hosts
from tests.scheduler.gpus import LICENCES, add_node, asking, cards, gpu, held
from tests.support.world import World


def mixed():
    """Bin packing would choose the node with a GPU, which is the fuller."""
    world = World()
    add_node(world, "a-gpu", cards("a"), node_class="gpu", datacenter="dc2")
    add_node(world, "b-plain", cpu=20_000, memory_mb=100_000)
    world.run(asking("train", gpu(), cpu=2000))
    return world


@pytest.mark.parametrize("algorithm", ["binpack", "spread"])
@pytest.mark.parametrize("type", ["service", "batch"])
def test_work_without_a_gpu_takes_a_gpu_node_only_when_the_others_are_full(algorithm, type):
    world = mixed()
    configure(world, algorithm=algorithm)
    world.run(asking("web", cpu=2000, count=10, type=type))
    assert hosts(world) == ["b-plain"] * 10
    world.run(asking("more", cpu=2000, type=type))
    (allocation,) = world.live("more")
    assert (allocation.node_id, allocation.score.terms["keep_off_gpus"]) == ("a-gpu", -3)


def test_the_jobs_own_affinity_or_spread_outweighs_that():
    world = mixed()
    world.run(asking("likes", affinities=(Affinity("${node.class}", "=", "gpu"),)))
    world.run(asking("indifferent", affinities=(Affinity("${node.pool}", "=", "default"),)))
    world.run(asking("spreads", count=2, spreads=(Spread("${node.datacenter}"),)))
    assert (hosts(world, "likes"), hosts(world, "indifferent")) == (["a-gpu"], ["b-plain"])
    assert hosts(world, "spreads") == ["a-gpu", "b-plain"]


def test_work_that_failed_on_the_only_other_node_tries_a_gpu_node():
    world = mixed()
    world.run(asking("web"))
    world.report(world.live()[0], "failed")
    world.advance(10)
    assert hosts(world) == ["a-gpu"]


def test_a_licence_makes_no_gpu_node_and_needs_none():
    world = World()
    add_node(world, "a-gpu", cards("a"), LICENCES, cpu=1000)
    add_node(world, "b-plain", cpu=20_000)
    add_node(world, "c-licensed", LICENCES)
    world.run(asking("web", cpu=900))
    world.run(asking("solver", DeviceRequest("matlab"), cpu=900))
    assert hosts(world) == hosts(world, "solver") == ["c-licensed"]
    assert world.live()[0].score.other_terms == {}


def test_a_sweep_of_shares_fills_cards_and_a_service_still_keeps_apart():
    world = World()
    for name in "abcd":
        add_node(world, name, cards(name))
    world.run(asking("sweep", gpu(fraction=0.25), count=4))
    world.run(asking("web", gpu(fraction=0.25), count=2, type="service"))
    assert (held(world, "sweep"), held(world, "web")) == ({"a": 1000}, {"b": 250, "c": 250})


def test_single_gpus_leave_a_large_node_whole():
    world = World()
    add_node(world, "a-large", cards(*"01234567"), cpu=16_000, memory_mb=8000)
    add_node(world, "b-small", cards("8", "9"), cpu=64_000, memory_mb=64_000)
    world.run(asking("small", gpu(), count=2))
    world.run(asking("large", gpu(count=8)))
    assert (hosts(world, "small"), hosts(world, "large")) == (["b-small"] * 2, ["a-large"])


@pytest.mark.parametrize("requests", [(), (gpu(),)])
def test_no_gpu_is_stranded_for_lack_of_cpu(requests):
    world = World()
    add_node(world, "a-tight", cards("a", "b"), cpu=4000)
    add_node(world, "b-roomy", cards("c", "d"), cpu=8000)
    world.run(asking("hungry", *requests, cpu=4000))
    world.run(asking("rest", gpu(), cpu=2000, count=4 - len(requests)))
    assert len(world.live("rest")) == 4 - len(requests)


def test_a_share_spares_a_leftover_that_suits_the_work_that_runs():
    world = World()
    for name, fraction in (("a", 0.5), ("b", 0.3), ("c", 0.5)):
        add_node(world, name, cards(name, model=name))
        count = 2 if name == "c" else 1
        world.run(asking(name, DeviceRequest(f"nvidia/gpu/{name}", fraction=fraction), count=count))
    world.run(asking("new", gpu(fraction=0.2)))
    assert held(world, "new") == {"b": 200}  # which leaves a half on both


def test_nodes_with_only_leftovers_are_refused_without_a_closer_look(monkeypatch):
    world = World()
    for number in range(50):
        add_node(world, f"n{number}", cards("a", "b"))
    world.run(asking("big", gpu(fraction=0.6), count=100))
    monkeypatch.setattr(budget, "ASSIGN", budget.MAX_WORK)  # a look would end the slice
    for request in (gpu(fraction=0.5), gpu(memory_mb=8000)):
        (plan,) = world.dry_run(asking("half", request))
        assert plan.outcome.failures["app"].dimension_exhausted == {"devices": 50}


def test_explain_gives_the_terms_of_a_node():
    world = mixed()
    world.run(asking("web"))
    explainer = world.scheduler.explainer(world.job(), world.now, "a-gpu")
    while explainer.step():
        pass
    score = explainer.judgements[0].score
    assert score.other_terms == {"gpu_packing": 0.25, "keep_off_gpus": -3}
    assert score.final == pytest.approx(-2.75, abs=1e-5)
