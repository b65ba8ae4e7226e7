"""A counting rule that is only declared serves placing, waking, surplus and explain."""

import pytest
from msgspec.structs import replace

from steppe_model import validation
from steppe_model.spec.task import Constraint
from steppe_model.spec.topology import TOPOLOGY_OPERATORS, Syntax
from steppe_scheduler.feasibility.accessors import DATACENTER
from steppe_scheduler.topology.limit import Limit
from steppe_scheduler.topology.registry import RULES
from tests.scheduler.building import blocked, by_datacenter, cluster, sized

OPERATOR = "two_per_datacenter"


class TwoPerDatacenter(Limit, frozen=True):
    @classmethod
    def of(cls, constraint, group):
        return cls(constraint.operator, group, DATACENTER, most=2)


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    monkeypatch.setitem(TOPOLOGY_OPERATORS, OPERATOR, Syntax())
    monkeypatch.setitem(RULES, OPERATOR, TwoPerDatacenter)


def limited(count):
    return sized("web", 100, count, constraints=(Constraint(operator=OPERATOR),))


def test_it_places_explains_and_wakes():
    world = cluster("dc1", "dc1", "dc2")
    assert not validation.problems(limited(5))
    failure = world.run(limited(5)).failures["app"]
    assert by_datacenter(world) == {"dc1": 2, "dc2": 2}
    assert failure.constraint_filtered == {OPERATOR: 3}

    explainer = world.scheduler.explainer(world.job(), world.now)
    while explainer.step():
        pass
    ((explanation, *_),) = explainer.findings
    assert explanation.refusals[0].detail == "dc1 holds 2, allowed 2"
    assert explanation.suggestion == f"Remove the constraint {OPERATOR}."

    runs = world.runs
    world.add_node("useless", datacenter="dc2")
    world.settle()
    assert world.runs == runs
    world.add_node("useful", datacenter="dc3")
    world.settle()
    assert by_datacenter(world) == {"dc1": 2, "dc2": 2, "dc3": 1}
    assert not blocked(world)


def test_what_runs_already_is_brought_within_it():
    world = cluster("dc1")
    world.run(replace(limited(4), constraints=()))
    world.run_nodes()
    world.add_node("other", datacenter="dc2")
    world.run(limited(4))
    world.run_nodes()
    assert by_datacenter(world) == {"dc1": 2, "dc2": 2}
