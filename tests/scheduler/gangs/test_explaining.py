"""`explain` tells of the first member for which there is no place, and its remedy places all."""

import pytest

from steppe_model.spec.job import Network, Port
from tests.scheduler.building import DISTINCT_HOSTS
from tests.scheduler.explain.test_explain import carry_out, explain
from tests.support.gangs import SAME_RACK, gang, members, racks


@pytest.mark.parametrize(
    ("job", "refusals"),
    [
        (gang(6), {"cpu": 5}),
        (gang(4, constraints=SAME_RACK), {"same_property ${meta.rack}": 2, "cpu": 3}),
        (gang(6, cpu=100, constraints=DISTINCT_HOSTS), {"distinct_hosts": 5}),
        (gang(6, cpu=100, network=Network(ports=(Port("p", 80),))), {"static port": 5}),
    ],
)
def test_it_agrees_with_the_plan(job, refusals):
    world = racks(a=3, b=2)
    world.run(job)
    ((found, remedy),) = explain(world, "train").findings
    assert found.waiting == job.groups[0].count
    assert {each.rule: each.nodes for each in found.refusals} == refusals
    carry_out(world, remedy)
    assert len(members(world)) == world.job("train").job.groups[0].count
