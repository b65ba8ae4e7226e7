"""Each test runs for both kinds of preemption. Every allocation fills a node unless it says so."""

import pytest
from msgspec.structs import replace

from steppe_model.base import MINUTE
from tests.scheduler.building import DISTINCT_HOSTS, cluster, configure
from tests.scheduler.explain.test_guarantees import PROTECTED, refusals
from tests.scheduler.sharing import NEWEST, evicted, guarantee, run, running, work
from tests.scheduler.simulation.test_simulation import counts


def of_size(count):
    return cluster(*["dc1"] * count, attributes=NEWEST)


@pytest.fixture(params=["guarantee", "priority"])
def nodes(request):
    def make(count):
        world = of_size(count)
        if request.param == "guarantee":
            guarantee(world, "a", cpu=1_000_000)
        else:
            guarantee(world, "a")
            configure(world, preempt_batch=True)
        return world

    return make


def gang(id, count, cpu=4000, **settings):
    return work(id, cpu, count, gang=True, **settings)


def owner(count=1, cpu=4000, **settings):
    return work("a/owner", cpu, count, priority=80, **settings)


def test_a_gang_is_not_exempt_and_goes_whole_in_the_plan(nodes):
    world = nodes(3)
    run(world, gang("victim", 3))
    members = {each.id for each in world.live("victim")}
    (plan,) = world.dry_run(owner())
    assert set(plan.placements[0].allocation.preempted) == members
    assert plan.outcome.work["app"].preemptions == 3
    run(world, owner())
    assert (running(world), evicted(world)) == ({"owner": 1}, {"victim": 3})


@pytest.mark.parametrize("as_gang", [False, True])
def test_one_gang_of_ten_makes_all_the_room(nodes, as_gang):
    world = nodes(40)
    run(world, *(gang(f"gang{number}", 4) for number in range(10)))
    run(world, owner(4, gang=as_gang))
    assert (evicted(world), running(world)["owner"]) == ({"gang9": 4}, 4)


def test_a_lone_allocation_goes_before_a_newer_gang_and_a_small_gang_before_a_large(nodes):
    world = nodes(6)
    run(world, work("alone", 4000), gang("pair", 2), gang("trio", 3), owner(1))
    assert evicted(world) == {"alone": 1}
    run(world, owner(2))
    assert evicted(world) == {"alone": 1, "pair": 2}


def test_simulate_shows_the_evictions_that_then_happen(nodes):
    world = nodes(7)
    run(world, work("alone", 4000), gang("pair", 2), gang("large", 4))
    forecast = counts(world, jobs=(owner(3),))
    run(world, owner(3))
    said = {id: each["preempted"] for id, each in forecast.items() if "preempted" in each}
    assert said == evicted(world) == {"alone": 1, "pair": 2}


def test_a_gang_of_a_lower_priority_goes_first(nodes):
    world = nodes(3)
    run(world, gang("low", 2, priority=45), work("alone", 4000), owner())
    assert evicted(world) == {"low": 2}


def test_what_a_gang_that_must_go_makes_up_for_is_spared(nodes):
    world = nodes(7)
    run(world, work("alone", 4000), gang("pair", 2), gang("large", 4), owner(4))
    assert running(world) == {"alone": 1, "pair": 2, "owner": 4}
    assert evicted(world) == {"large": 4}


def test_the_node_that_stops_the_fewest_members_is_taken(nodes):
    world = nodes(7)
    run(world, gang("one", 4))
    spread = {"constraints": DISTINCT_HOSTS}
    run(world, *(gang(f"many{number}", 3, 1000, **spread) for number in range(4)), owner())
    assert evicted(world) == {"one": 4}


def test_a_gang_evicts_nobody_unless_all_its_members_get_room(nodes):
    world = nodes(3)
    run(world, work("victim", 4000, 2), work("web", 4000, type="service", priority=90))
    run(world, owner(3, gang=True))
    assert evicted(world) == {}


def test_an_evicted_gang_runs_again_whole(nodes):
    world = nodes(2)
    run(world, gang("victim", 2), owner())
    world.stop_job("owner", namespace="a")
    world.run_nodes()
    assert running(world) == {"victim": 2}
    assert not any(each.reschedules or each.gang_restarts for each in world.live("victim"))


def test_a_gang_waits_out_its_victims_checkpoint_beyond_its_start_timeout(nodes):
    world, victim = nodes(1), work("victim", 4000)
    (group,) = victim.groups
    tasks = (replace(group.tasks[0], kill_timeout=60 * MINUTE),)
    run(world, replace(victim, groups=(replace(group, tasks=tasks),)))
    world.run(owner(2, 2000, gang=True, gang_start_timeout=10 * MINUTE))
    members = world.live("owner", "a")
    world.advance(69 * 60)
    assert len(members) == 2 and world.live("owner", "a") == members
    world.advance(2 * 60)
    assert "failed" in {world.state.allocs[each.id].client_status for each in members}


def test_a_gang_takes_back_room_only_if_all_of_it_is_within_the_guarantee():
    world = of_size(3)
    guarantee(world, "a", cpu=8000)
    run(world, work("borrower", 4000, 3), gang("a/trio", 3))
    assert evicted(world) == {}
    run(world, gang("a/pair", 2))
    assert running(world) == {"borrower": 1, "pair": 2}


def test_a_gang_whose_last_victim_is_guaranteed_evicts_nobody_and_says_why():
    world = of_size(2)
    guarantee(world, "a", cpu=8000)
    guarantee(world, "b", cpu=4000)
    run(world, work("b/borrower", 4000, 2))
    assert ("guarantee", 1, PROTECTED) in refusals(world, gang("a/pair", 2))
    assert evicted(world) == {}


def test_a_gang_that_is_partly_borrowed_goes_after_work_that_is_wholly_borrowed():
    world = of_size(5)
    guarantee(world, "a", cpu=8000)
    guarantee(world, "b", cpu=4000)
    run(world, gang("whole", 3), gang("b/partly", 2), work("a/owner", 4000))
    assert evicted(world) == {"whole": 3}
