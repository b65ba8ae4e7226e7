"""`explain` and `simulate` agree with the real plan."""

import pytest

from steppe_model.spec.job import Network, Port
from tests.scheduler.building import DISTINCT_HOSTS
from tests.scheduler.explain.test_explain import carry_out, explain
from tests.scheduler.simulation.test_simulation import counts
from tests.support.gangs import SAME_RACK, gang, members, racks, running


@pytest.mark.parametrize(
    ("job", "refusals"),
    [
        (gang(6), {"cpu": 5}),
        (gang(4, constraints=SAME_RACK), {"same_property ${meta.rack}": 2, "cpu": 3}),
        (gang(6, cpu=100, constraints=DISTINCT_HOSTS), {"distinct_hosts": 5}),
        (gang(6, cpu=100, network=Network(ports=(Port("p", 80),))), {"static port": 5}),
    ],
)
def test_explain_tells_of_the_first_member_without_a_place(job, refusals):
    world = racks(a=3, b=2)
    world.run(job)
    ((found, remedy, _),) = explain(world, "train").findings
    assert found.waiting == job.groups[0].count
    assert {each.rule: each.nodes for each in found.refusals} == refusals
    carry_out(world, remedy)
    assert len(members(world)) == world.job("train").job.groups[0].count


@pytest.mark.parametrize("type", ["batch", "service"])
@pytest.mark.parametrize(
    ("nodes", "expected"), [(4, {"moved": 3}), (3, {"stopped": 3, "waiting": 3})]
)
def test_simulate_takes_a_gang_whole(type, nodes, expected):
    world, first = running(gang(3, type=type), nodes)
    assert counts(world, drained_nodes=(first[0].node_id,)) == {"train": expected}
