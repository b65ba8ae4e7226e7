"""A check changes in place, but in turns, since a wrong one hides its instance."""

import pytest

from steppe_model.base import SECOND
from steppe_model.spec.job import Network, Port, UpdatePolicy
from steppe_model.spec.task import Check, Service
from steppe_model.state.allocation import ServiceEndpoint
from tests.scheduler.reconcile.stage import cluster, deploy, deployment, ids, release

PASSING, FAILING = (ServiceEndpoint("a", "web"),), (ServiceEndpoint("a", "web", passing=False),)


def checked(path, type="service", tags=(), **update):
    check = Check(type="http", path=path, interval=SECOND, timeout=SECOND)
    service = Service("web", "nomad", "http", tags=tags, checks=(check,))
    network = Network(ports=(Port("http"),))
    return release(type=type, network=network, services=(service,), update=UpdatePolicy(**update))


def serving(job):
    world = cluster()
    deploy(world, job)
    report(world, world.live(), True)
    return world


def report(world, allocations, healthy):
    for each in allocations:
        world.report(each, "running", healthy, PASSING if healthy else FAILING)
    world.settle()


def updated(world):
    return [each for each in world.live() if each.job_revision == world.job().revision]


@pytest.mark.parametrize("type", ["service", "system"])
@pytest.mark.parametrize(("max_parallel", "steps"), [(1, [1, 2, 3]), (2, [2, 3]), (0, [3])])
def test_max_parallel_take_it_at_a_time_and_none_restarts(type, max_parallel, steps):
    world = serving(checked("/", type, max_parallel=max_parallel))
    before = ids(world.live())
    world.run(checked("/health", type, max_parallel=max_parallel))
    for expected in steps:
        assert len(updated(world)) == expected
        report(world, updated(world), True)
    assert ids(world.live()) == before
    assert not max_parallel or deployment(world).status == "successful"


def test_a_wrong_check_hides_one_instance_until_the_revert():
    world = serving(checked("/", auto_revert=True))
    world.run(checked("/typo", auto_revert=True))
    (hidden,) = updated(world)
    report(world, [hidden], False)
    world.advance(590)
    assert ids(updated(world)) == {hidden.id}
    world.advance(20)
    assert (world.job().version, len(updated(world))) == (2, 3)


def test_tags_change_everywhere_at_once():
    """Traefik drops a route whose instances disagree about it."""
    world = serving(checked("/"))
    world.run(checked("/", tags=("new",)))
    assert len(updated(world)) == 3
