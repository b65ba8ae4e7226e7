"""All of a gang's members are placed in one entry, or none is."""

import pytest
from msgspec.structs import replace

from steppe_model.spec.job import EphemeralDisk, Network, Port
from steppe_model.spec.task import Affinity, Constraint
from steppe_model.state.allocation import MASTER_PORT
from steppe_model.state.node import Capacity
from steppe_scheduler import budget
from steppe_scheduler.placement.placer import Placer
from tests.scheduler.building import (
    DISTINCT_HOSTS,
    blocked,
    commit,
    configure,
    hosts,
    set_eligible,
    sized,
    start,
    with_ports,
)
from tests.scheduler.test_properties import summary
from tests.support.gangs import (
    RATHER_SAME_RACK,
    SAME_RACK,
    SLOT,
    add_node,
    gang,
    gang_group,
    let_exit,
    members,
    racks,
    run_members,
    slots,
    succeed,
)
from tests.support.records import make_group, make_job, make_task

ONE_IN_A_RACK = (Constraint("${meta.rack}", "distinct_property"),)


def failure(world, id="train"):
    return blocked(world, id).failures["app"]


def test_the_members_share_an_id_and_the_first_has_the_port():
    world = slots(4)
    world.run(gang(3, network=Network(ports=(Port("http"),))))
    placed = members(world)
    assert [each.index for each in placed] == [0, 1, 2]
    assert len({(each.gang_id, each.create_index) for each in placed}) == 1
    assert placed[0].gang_id
    labels = [[port.label for port in each.grant.ports] for each in placed]
    assert labels == [["http", MASTER_PORT], ["http"], ["http"]]


def test_two_gangs_of_four_on_four_slots_run_one_after_the_other():
    world = slots(3)
    world.run(gang(4, "first"))
    world.run(gang(4, "second"))
    assert not world.state.allocs
    add_node(world, "n3")
    world.settle()
    assert (len(world.live("first")), len(world.live("second"))) == (4, 0)
    *early, last = run_members(world, "first")
    succeed(world, *early)
    world.settle()
    assert not world.allocs("second")
    succeed(world, last)
    world.settle()
    succeed(world, *run_members(world, "second"))
    assert world.job("first").result == world.job("second").result == "succeeded"
    world.check()


def test_one_that_plainly_does_not_fit_is_refused_from_the_arrays(monkeypatch):
    world = slots(3)
    monkeypatch.delattr(Placer, "place")
    world.run(gang(7, cpu=SLOT // 2))
    assert [each.status for each in world.state.open_evals(("default", "train"))] == ["blocked"]
    found = failure(world)
    assert (found.unplaced, found.members_fitting) == (7, 6)
    assert (found.nodes_exhausted, found.dimension_exhausted) == (3, {"cpu": 3})


@pytest.mark.parametrize(
    ("fields", "filtered", "exhausted"),
    [
        ({"constraints": DISTINCT_HOSTS}, {"distinct_hosts": 3}, {}),
        (
            {"network": Network(ports=(Port("p", 80),))},
            {},
            {"network: reserved port collision p=80": 3},
        ),
    ],
)
def test_a_limit_of_one_to_a_node_is_named(fields, filtered, exhausted):
    world = slots(3)
    world.run(gang(4, cpu=100, **fields))
    found = failure(world)
    assert (found.constraint_filtered, found.dimension_exhausted) == (filtered, exhausted)
    assert found.members_fitting == 3


def test_a_failed_try_gives_back_its_room_and_its_victims():
    world = racks(a=2, b=2)
    configure(world, preempt_batch=True)
    world.run(sized("low", SLOT, count=3, priority=10))
    plain = make_group("plain", task=make_task(cpu=100))
    groups = gang_group(3, constraints=ONE_IN_A_RACK), plain
    world.run(make_job("train", "batch", groups=groups, constraints=DISTINCT_HOSTS))
    assert [(each.group, each.preempted) for each in world.allocs("train")] == [("plain", ())]
    assert len(world.live("low")) == 3
    assert (failure(world).unplaced, failure(world).members_fitting) == (3, 2)


def test_it_preempts_for_all_its_members_at_once():
    world = slots(4)
    configure(world, preempt_batch=True)
    world.run(sized("low", SLOT, count=3, priority=10))
    world.run(gang(5))
    assert (len(world.live("low")), failure(world).members_fitting) == (3, 4)
    world.run(gang(3))
    assert (len(world.live("low")), len(members(world))) == (1, 3)


def test_the_first_member_goes_where_a_port_is_free():
    world = slots(2, capacity=Capacity(SLOT + 100, 8000, 10_000, 20_000, 20_000))
    world.run(with_ports("web", 0))
    world.run(gang(2))
    assert hosts(world) == ["n0"]
    assert [each.node_id for each in members(world)] == ["n1", "n0"]


def test_a_conflict_at_the_commit_places_no_member(monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", 1)
    world = slots(3)
    plan = next(each for each in start(world, gang(3)) if each.placements)
    assert len(plan.placements) == 3
    world.silence("n2")
    assert commit(world, plan)
    assert not world.state.allocs


@pytest.mark.parametrize("count", [2, 3, 5, 6])
@pytest.mark.parametrize("work", [1, budget.MAX_WORK])
def test_a_dry_run_says_what_the_plan_does(monkeypatch, count, work):
    monkeypatch.setattr(budget, "MAX_WORK", work)
    world = racks(a=5, b=3)
    groups = gang_group(count, constraints=SAME_RACK), gang_group(3, "other")
    job = make_job("train", "batch", groups=groups)
    said = summary(world.dry_run(job))
    done = []
    for plan in start(world, job):
        assert not commit(world, plan)
        done.append(plan)
    assert summary(done) == said
    assert len(world.live("train")) == (count + 3 if count <= 5 else 3)


def racks_of(world, id="train"):
    return "".join(each[0] for each in hosts(world, id))


@pytest.mark.parametrize(("count", "expected"), [(2, "cc"), (3, "bbb"), (4, "aaaa"), (6, "")])
def test_a_required_rack_is_the_smallest_that_takes_the_gang(count, expected):
    world = racks(a=5, b=3, c=2)
    for number in range(6):
        add_node(world, f"x{number}")
    world.run(gang(count, constraints=SAME_RACK))
    assert racks_of(world) == expected
    if not expected:
        assert failure(world).members_fitting == 5
        assert failure(world).constraint_filtered == {
            'missing property "${meta.rack}"': 6,
            "same_property ${meta.rack}": 5,
        }


@pytest.mark.parametrize("work", [1, budget.MAX_WORK])
@pytest.mark.parametrize("rule", [{"constraints": SAME_RACK}, {"affinities": RATHER_SAME_RACK}])
def test_the_next_rack_is_tried_when_a_closer_look_refuses_the_first(monkeypatch, work, rule):
    monkeypatch.setattr(budget, "MAX_WORK", work)
    world = racks(a=2, b=3)
    world.run(with_ports("web", 80))
    assert hosts(world) == ["a0"]
    world.run(gang(2, cpu=100, network=Network(ports=(Port("p", 80),)), **rule))
    assert racks_of(world) == "bb"


@pytest.mark.parametrize(("others", "expected"), [(3, ("bb", 1)), (1, ("aa", 0))])
def test_a_port_is_taken_by_preemption_only_if_no_other_rack_will_do(others, expected):
    world = racks(a=2, b=others)
    configure(world, preempt_batch=True)
    world.run(
        with_ports("web", 80, priority=10, constraints=(Constraint("${meta.rack}", "=", "a"),))
    )
    world.run(gang(2, cpu=100, constraints=SAME_RACK, network=Network(ports=(Port("p", 80),))))
    assert (racks_of(world), len(world.live())) == expected


def test_a_rack_with_room_is_taken_before_one_that_needs_evictions():
    world = racks(a=2, b=4)
    configure(world, preempt_batch=True)
    world.run(sized("low", SLOT, priority=10))
    world.run(gang(2, constraints=SAME_RACK))
    assert (hosts(world, "low"), racks_of(world)) == (["a0"], "bb")


@pytest.mark.parametrize(
    ("count", "expected"), [(3, "bbb"), (7, "aaaaacc"), (8, "aaaaabbb"), (11, "aaaaabbbccx")]
)
def test_a_preferred_rack_is_one_if_possible_and_else_as_few_as_can_be(count, expected):
    world = racks(a=5, b=3, c=2)
    add_node(world, "x0")
    world.run(gang(count, affinities=RATHER_SAME_RACK))
    assert racks_of(world) == expected


def test_a_preference_chooses_among_the_required_domains():
    world = racks(a=1, b=1)
    for name in ("c0", "c1", "d0"):
        add_node(world, name, name[0], datacenter="dc2")
    one_datacenter = (Constraint("${node.datacenter}", "same_property"),)
    world.run(gang(2, constraints=one_datacenter, affinities=RATHER_SAME_RACK))
    assert racks_of(world) == "cc"


def test_preferring_one_node_packs_the_members():
    world = slots(3)
    world.run(gang(4, cpu=SLOT // 2, affinities=(Affinity("${node.unique.id}", "same_property"),)))
    assert len(set(hosts(world, "train"))) == 2


def test_requiring_a_rack_moves_a_gang_only_if_it_is_scattered():
    world = racks(a=1, b=2)
    job = gang(2, type="service")
    world.run(job)
    assert racks_of(world) == "ab"
    world.run(gang(2, type="service", constraints=SAME_RACK))
    placed = [each.id for each in members(world)]
    assert racks_of(world) == "bb"
    world.run(replace(gang(2, type="service", constraints=SAME_RACK), priority=60))
    assert [each.id for each in members(world)] == placed


def test_the_first_member_may_use_room_that_another_has_made():
    world = slots(2)
    world.run(gang(2, cpu=SLOT // 2, ephemeral_disk=EphemeralDisk(sticky=True)))
    before = run_members(world)
    set_eligible(world, before[1].node_id, False)
    world.silence(before[0].node_id)
    world.settle()
    configure(world, preempt_batch=True)
    set_eligible(world, before[1].node_id, True)
    (eval_id,) = world.submit(sized("low", SLOT, priority=10)).eval_ids
    world.evaluate(world.state.evals[eval_id])
    assert hosts(world, "low") == [before[1].node_id]
    world.settle()
    assert [len(each.preempted) for each in members(world)] == [0, 1]
    assert not world.refusals


def test_members_return_to_their_sticky_disks():
    world = racks(a=4, b=5)
    world.run(gang(3, constraints=SAME_RACK, ephemeral_disk=EphemeralDisk(sticky=True)))
    before = run_members(world)
    for number in range(3):  # a better fit than rack a will be
        add_node(world, f"c{number}", "c")
    add_node(world, "a4", "a")
    world.silence(before[0].node_id)
    let_exit(world)
    world.settle()
    assert racks_of(world) == "aaa"
    assert [each.node_id for each in members(world)[1:]] == [each.node_id for each in before[1:]]
