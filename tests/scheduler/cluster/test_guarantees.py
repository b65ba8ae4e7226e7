import pytest

from steppe_model.spec.job import Network, Port, ReschedulePolicy
from steppe_model.state.explanation import placement_reason
from steppe_model.state.outcome import end_reason
from tests.scheduler.building import cluster, commit, configure, start
from tests.scheduler.sharing import evicted, gpus, guarantee, run, running, work


def shared(nodes=1, facts=None, **guarantees):
    """Each namespace that is named is guaranteed so many MHz."""
    world = cluster(*["dc1"] * nodes, **facts or {})
    for namespace, cpu in guarantees.items():
        guarantee(world, namespace, cpu=cpu)
    return world


def test_an_idle_guarantee_is_borrowed_and_taken_back_whatever_the_priorities():
    world = shared(a=2000)
    run(world, work("borrower", count=4, priority=90))
    assert running(world) == {"borrower": 4}
    run(world, work("a/owner", count=3, priority=10))
    assert (running(world), evicted(world)) == ({"borrower": 2, "owner": 2}, {"borrower": 2})
    owner = world.live("owner", "a")[0]
    assert world.state.allocs[owner.preempted[0]].desired_description == (
        f'Preempted by alloc ID {owner.id} of job "owner": namespace "a" took back its guarantee'
    )
    assert placement_reason(owner).endswith("here took back the namespace's guarantee")


def test_evicted_work_runs_again_without_using_an_attempt():
    world = shared(a=4000)
    run(world, work("borrower", 4000))
    for round in range(3):
        run(world, work(f"a/owner{round}", 4000))
        assert running(world) == {f"owner{round}": 1}
        world.report(world.live(f"owner{round}", "a")[0], "complete")
        world.run_nodes()
    *earlier, last = world.allocs("borrower")
    assert last.live and not last.reschedules
    assert [end_reason(each, world.job("borrower").job) for each in earlier] == ["preempted"] * 3


def test_free_room_is_used_first():
    world = shared(2, a=4000)
    run(world, work("borrower", count=5), work("a/owner", count=3))
    assert (running(world), evicted(world)) == ({"borrower": 5, "owner": 3}, {})


def test_an_allocation_that_would_exceed_the_guarantee_takes_nothing():
    world = shared(a=2000)
    run(world, work("borrower", count=4), work("a/owner", 2001))
    assert running(world) == {"borrower": 4}


def test_the_lowest_priority_in_the_cluster_goes_first_and_then_the_newest():
    world = shared(4, a=16_000)
    for id, priority, node in (("high", 60, "n0"), ("old", 50, "n1"), ("low", 40, "n2")):
        run(world, work(id, 4000, priority=priority, on=node))
    run(world, work("new", 4000))
    for number in range(1, 5):
        run(world, work(f"a/owner{number}", 4000))
        assert set(evicted(world)) == set(["low", "new", "old", "high"][:number])


def test_victims_that_turn_out_not_to_be_needed_are_spared():
    world = shared(a=4000)
    run(world, work("large", 3500), work("small", 500), work("a/owner", 3000))
    assert evicted(world) == {"large": 1}


def test_a_namespace_loses_only_what_it_borrows():
    world = shared(2, a=8000, b=3000)
    run(world, work("old", count=2), work("b/new", count=6), work("a/owner", count=8))
    assert running(world) == {"new": 3, "owner": 5}


def test_an_older_victim_goes_if_the_newest_would_cut_into_a_guarantee():
    world = shared(a=1000, b=3000)
    run(world, work("b/small", 1000), work("b/large", 3000), work("a/owner", 1000))
    assert evicted(world) == {"small": 1}


def test_work_that_is_only_partly_borrowed_goes_last():
    world = shared(2, a=8000, b=3000)
    run(world, work("whole", 4000, priority=90), work("b/partly", 4000, priority=10))
    run(world, work("a/first", 4000))
    assert evicted(world) == {"whole": 1}
    run(world, work("a/second", 4000))
    assert evicted(world) == {"whole": 1, "partly": 1}


def test_a_large_victim_is_found_though_a_newer_small_one_would_shield_it():
    world = shared(a=3000, b=3000)
    run(world, work("b/large", 3000), work("b/small", 1000), work("a/owner", 3000))
    assert evicted(world) == {"large": 1}


def test_work_that_fits_in_its_guarantee_is_not_taken_along_with_the_rest():
    world = shared(a=4000, b=2000)
    run(world, work("b/large", 3000), work("b/small", 1000), work("a/owner", 4000))
    assert evicted(world) == {}


@pytest.mark.parametrize("type", ["service", "batch", "system"])
def test_priority_takes_only_what_another_namespace_borrows(type):
    world = shared(b=3000)
    configure(world, preempt_service=True, preempt_batch=True)
    run(world, work("b/low", count=4, priority=10))
    run(world, *(work(id, type=type, priority=90) for id in ("first", "second")))
    assert running(world) == {"low": 3, "first": 1}


def test_priority_still_counts_within_a_namespace():
    world = shared(a=4000)
    configure(world, preempt_batch=True)
    run(world, work("a/low", count=4, priority=10), work("a/high", count=2))
    assert running(world) == {"low": 2, "high": 2}


def test_a_borrower_goes_before_the_namespaces_own_lower_priority():
    world = shared(a=4000)
    configure(world, preempt_batch=True)
    run(world, work("borrower", count=2, priority=90), work("a/low", count=2, priority=10))
    run(world, work("a/high"))
    assert evicted(world) == {"borrower": 1}


@pytest.mark.parametrize(
    "borrower",
    [
        work("kept", 4000, type="service", priority=1),
        work("kept", 4000, type="system", priority=1),
        work("kept", 4000, type="sysbatch", priority=1),
        work("kept", 4000, priority=1, reschedule=ReschedulePolicy(attempts=0, unlimited=False)),
    ],
    ids=["service", "system", "sysbatch", "run once"],
)
def test_a_guarantee_takes_only_work_that_runs_again(borrower):
    world = shared(a=4000)
    run(world, borrower, work("a/owner", priority=100))
    assert running(world) == {"kept": 1}


def test_batch_work_goes_before_a_service_that_priority_could_take():
    world = shared(a=4000)
    configure(world, preempt_batch=True)
    run(world, work("batch", 2000, priority=15), work("web", 2000, type="service", priority=10))
    run(world, work("a/first", 2000))
    assert evicted(world) == {"batch": 1}
    run(world, work("a/second", 2000))
    assert evicted(world) == {"batch": 1, "web": 1}


@pytest.mark.parametrize("type", ["service", "system", "sysbatch"])
def test_a_job_of_any_type_takes_back_its_guarantee(type):
    world = shared(a=1000)
    run(world, work("borrower", count=4), work("a/owner", type=type))
    assert running(world) == {"borrower": 3, "owner": 1}


def test_a_guarantee_of_gpus_covers_the_cpu_beside_them_and_no_other():
    world = shared(facts={"devices": gpus(4)})
    guarantee(world, "a", gpus=2)
    run(world, work("borrower", count=4), work("a/plain"), work("a/train", count=3, gpus=1))
    assert running(world) == {"borrower": 2, "train": 2}


def test_a_guarantee_of_gpus_protects_only_work_that_has_one():
    world = shared(facts={"devices": gpus(4)}, a=4000)
    guarantee(world, "b", gpus=2)
    run(world, work("b/plain", count=2), work("b/train", count=2, gpus=1), work("a/owner", count=4))
    assert running(world) == {"train": 2, "owner": 2}


def test_a_namespace_that_borrows_cpu_keeps_the_gpus_that_it_is_guaranteed():
    world = shared(facts={"devices": gpus(2), "cpu": 8000})
    guarantee(world, "a", gpus=1)
    guarantee(world, "b", cpu=1000, gpus=2)
    run(world, work("b/plain", count=2), work("b/train", count=2, gpus=1), work("a/owner", gpus=1))
    assert evicted(world) == {}


def test_idle_memory_does_not_shield_borrowed_cpu():
    world = shared(a=2000)
    guarantee(world, "b", cpu=2000, memory_mb=4000)
    run(world, work("b/borrower", count=4), work("a/owner", count=2))
    assert running(world) == {"borrower": 2, "owner": 2}


def test_the_borrower_that_holds_a_wanted_port_goes():
    world, http = shared(a=4000), Network(ports=(Port("http", 80),))
    run(world, work("holder", network=http), work("bystander"), work("a/owner", network=http))
    assert evicted(world) == {"holder": 1}


def test_a_victim_is_not_readmitted_into_the_room_that_it_left():
    world = shared(a=4000)
    configure(world, preempt_batch=True)
    run(world, work("borrower", 4000, priority=100), work("a/owner", 4000, priority=1))
    world.advance(3600)
    assert (running(world), len(world.state.allocs)) == ({"owner": 1}, 2)


def test_two_namespaces_that_were_promised_the_same_room_do_not_take_it_in_turns():
    world = shared(a=3000, b=3000)
    configure(world, preempt_batch=True)
    run(world, work("a/first", count=4, priority=10), work("b/second", count=4, priority=90))
    world.advance(3600)
    assert (running(world), evicted(world)) == ({"first": 3, "second": 1}, {"first": 1})


def test_priority_and_a_guarantee_do_not_pass_a_node_round_for_ever():
    world = shared(a=1000)
    configure(world, preempt_batch=True)
    run(world, work("outsider", 4000, priority=90), work("a/small", priority=10))
    run(world, work("a/large", 4000))
    assert (running(world), evicted(world)) == ({"small": 1}, {"outsider": 1})


def test_room_that_was_taken_back_is_kept_when_the_namespace_borrows_the_rest():
    world = shared(a=1000)
    configure(world, preempt_batch=True)
    run(world, work("outsider", 2000, 2, priority=90))
    run(world, work("a/owner", priority=10), work("a/more", priority=15))
    run(world, work("late", priority=90))
    assert evicted(world) == {"outsider": 1, "more": 1}


def test_a_higher_priority_takes_over_its_namespaces_room_and_keeps_it():
    world = shared(a=1000)
    configure(world, preempt_batch=True)
    run(
        world, work("borrower", 4000), work("a/low", priority=10), work("a/rest", 3000, priority=90)
    )
    run(world, work("a/high"))
    assert running(world) == {"high": 1, "rest": 1}
    run(world, work("outsider", priority=100))
    assert evicted(world) == {"borrower": 1, "low": 1, "rest": 1}


def test_room_that_was_taken_back_is_borrowed_once_the_guarantee_is_lowered():
    world = shared(a=4000, b=4000)
    run(world, work("borrower", 4000), work("a/first", 4000))
    guarantee(world, "a", cpu=1000)
    run(world, work("b/second", 4000))
    assert running(world) == {"second": 1}


def commit_side_by_side(world, *jobs):
    plans = [next(start(world, job)) for job in jobs]
    assert all(plan.placements for plan in plans)
    refusals = [commit(world, plan) for plan in plans]
    world.run_nodes()
    return refusals


def test_two_plans_in_flight_do_not_take_a_namespace_below_its_guarantee():
    world = shared(2, a=4000, b=4000, c=4000)
    run(world, work("b/borrower", 4000, 2))
    jobs = work("a/first", 4000, on="n0"), work("c/second", 4000, on="n1")
    assert commit_side_by_side(world, *jobs) == ["", "a victim is within its namespace's guarantee"]
    assert running(world) == {"borrower": 1, "first": 1}


def test_two_plans_in_flight_do_not_both_take_back_the_same_guarantee():
    world = shared(2, a=4000)
    run(world, work("borrower", 4000, 2))
    jobs = work("a/first", 4000, on="n0"), work("a/second", 4000, on="n1")
    assert commit_side_by_side(world, *jobs) == ["", "the namespace would exceed its guarantee"]
    assert running(world) == {"borrower": 1, "first": 1}


def test_a_guarantee_that_is_withdrawn_before_the_commit_takes_nothing():
    world = shared(a=4000)
    run(world, work("borrower", 4000))
    plan = next(start(world, work("a/owner")))
    guarantee(world, "a")
    assert commit(world, plan) == "the namespace would exceed its guarantee"
    assert evicted(world) == {}


def test_a_cluster_without_guarantees_or_gangs_lists_no_victims():
    world = shared(2)
    configure(world, preempt_batch=True)
    run(world, work("low", count=8, priority=10), work("high"))
    assert evicted(world) == {"low": 1}
    assert not world.scheduler.occupancy.victims.ids
