import pytest
from msgspec.structs import replace

from steppe_model.base import MINUTE
from steppe_model.spec.job import (
    Dependency,
    DisconnectPolicy,
    MigratePolicy,
    Network,
    Port,
    UpdatePolicy,
)
from steppe_model.spec.task import Constraint, RestartPolicy
from steppe_model.state.allocation import MASTER_PORT
from steppe_model.validation import problems, warnings
from steppe_model.validation.limits import MAX_GANG
from tests.support.gangs import RATHER_SAME_RACK, SAME_RACK, gang, gang_group
from tests.support.records import make_group, make_job, make_task

BALANCED = (Constraint(operator="balance_datacenters"),)
BY_INDEX = (Dependency("first", "index"),)


def pipeline(*groups, **fields):
    return make_job("train", "batch", groups=groups, **fields)


def with_task(**fields):
    return pipeline(make_group(task=make_task(**fields), gang=True))


@pytest.mark.parametrize(
    "job",
    [
        gang(MAX_GANG, constraints=SAME_RACK, affinities=RATHER_SAME_RACK),
        replace(gang(2, type="service"), constraints=SAME_RACK, all_at_once=True),
        gang(3, type="service", update=UpdatePolicy(max_parallel=3)),
        gang(2, disconnect=DisconnectPolicy(MINUTE, replace=False)),
        gang(2, restart=RestartPolicy(attempts=5)),
    ],
)
def test_what_a_gang_may_have(job):
    assert (problems(job), warnings(job)) == ([], [])


@pytest.mark.parametrize(
    ("job", "field", "words"),
    [
        (gang(1, type="system"), "gang", 'not "system"'),
        (gang(1, type="sysbatch"), "gang", 'not "sysbatch"'),
        (gang(MAX_GANG + 1), "count", "at most 2,048 members"),
        (gang(2, max_running=1), "max_running", "no max_running"),
        (gang(2, max_failures=0), "max_failures", "no max_failures"),
        (gang(2, type="service", update=UpdatePolicy(canary=1)), "canary", "no canary"),
        (gang(3, type="service", update=UpdatePolicy(2)), "max_parallel", "2 of its 3"),
        (gang(3, type="service", migrate=MigratePolicy(2)), "max_parallel", "2 of its 3"),
        (gang(2, disconnect=DisconnectPolicy(MINUTE)), "lost_after", "needs replace = false"),
        (gang(2, disconnect=DisconnectPolicy(reconcile="keep_original")), "reconcile", "stand-in"),
        (gang(2, network=Network(ports=(Port(MASTER_PORT),))), "label", MASTER_PORT),
        (gang(2, constraints=BALANCED), "constraints", "balance_datacenters"),
        (pipeline(gang_group(2), constraints=BALANCED), "constraints", "balance_datacenters"),
        (with_task(restart=RestartPolicy(attempts=9)), "restart", "belongs in its group"),
        (pipeline(gang_group(1, "first"), make_group(depends_on=BY_INDEX)), "depends_on", "index"),
        (pipeline(make_group("first"), gang_group(1, depends_on=BY_INDEX)), "depends_on", "index"),
        (pipeline(make_group(constraints=SAME_RACK)), "constraints", '"app" is not one'),
        (pipeline(make_group(), affinities=RATHER_SAME_RACK), "affinities", '"app" is not one'),
        (with_task(constraints=SAME_RACK), "operator", "not on a task"),
        (gang(2, constraints=(Constraint("", "same_property"),)), "attribute", "needs an"),
        (gang(2, constraints=(replace(SAME_RACK[0], value="a"),)), "value", "takes no value"),
        (gang(2, affinities=(replace(RATHER_SAME_RACK[0], weight=-5),)), "weight", "negative"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(job, field, words):
    (problem,) = problems(job)
    assert field in problem.path
    assert words in problem.message
