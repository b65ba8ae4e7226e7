"""Quotas in the state machine, and its second check of a plan against them."""

import pytest
from msgspec.structs import replace

from steppe_fsm import arguments, commands
from steppe_fsm.codec.plan_encoding import abridged
from steppe_fsm.handlers.quotas import QUOTA_EXHAUSTED
from steppe_fsm.store.quotas import usage_of
from steppe_model.errors import ConflictError, InvalidError, NotFoundError
from steppe_model.state.cluster import Namespace, NodePool, Variable
from steppe_model.state.quota import QuotaResources
from tests.support.quotas import limit
from tests.support.records import make_job
from tests.support.world import World


@pytest.fixture
def world():
    world = World()
    world.add_node("n")
    yield world
    world.check()


def test_only_a_quota_that_exists_is_attached_and_only_an_unused_one_is_deleted(world):
    with pytest.raises(InvalidError, match='quota "q" does not exist'):
        world.apply(commands.PutNamespace(Namespace("a", quota="q")))
    with pytest.raises(NotFoundError):
        world.apply(commands.DeleteQuota("q"))
    limit(world, "a", "b")
    world.apply(commands.PutNamespace(Namespace("a", quota="")))
    world.apply(commands.PutNamespace(Namespace("b", "by a client that knows no quotas")))
    with pytest.raises(ConflictError, match="in use"):
        world.apply(commands.DeleteQuota("q"))
    world.apply(commands.DeleteNamespace("b"))
    world.apply(commands.DeleteQuota("q"))
    assert not world.state.quotas


@pytest.mark.parametrize(("atomic", "placed"), [(False, 2), (True, 0)])
def test_a_plan_made_before_the_quota_fell_is_checked_again(world, atomic, placed):
    (eval_id,) = world.submit(make_job(count=3)).eval_ids
    *_, plan = world.scheduler.plan(world.state.evals[eval_id], world.now, 0)
    limit(world, "default", memory_mb=250)
    assert world.apply(abridged(replace(plan, atomic=atomic))).refusal == QUOTA_EXHAUSTED
    world.scheduler.release(plan)
    assert len(world.live()) == placed
    world.settle()
    assert (len(world.live()), world.state.evals[eval_id].status) == (2, "complete")
    assert not world.refusals


def test_the_use_of_a_pool_follows_its_jobs_through_an_update_in_place(world):
    world.apply(commands.PutNodePool(NodePool("gpu")))
    world.add_node("g", pool="gpu")
    limit(world, "default", pools=dict.fromkeys(("gpu", "default"), QuotaResources(cpu=1000)))

    def used():
        usage = usage_of(world.state, world.state.quotas["q"])
        return usage.resources.cpu, usage.pools["default"].cpu, usage.pools["gpu"].cpu

    world.run(make_job("plain"))
    world.run(make_job(count=2, node_pool="gpu"))
    world.run_nodes()
    assert used() == (300, 100, 200)
    world.run(make_job(count=2, node_pool="all"))
    world.run_nodes()
    assert used() == (300, 300, 200)
    world.check()
    world.stop_job(purge=True)
    world.run_nodes()
    assert used() == (100, 100, 0)


def test_variables_of_all_its_namespaces_share_the_limit_and_may_always_shrink(world):
    def put(namespace, path, size):
        variable = Variable(namespace, path, {"k": "x" * size})
        world.apply(commands.WriteVariable(arguments.WriteVariable(variable)))

    limit(world, "a", "b", variables_mb=1)
    put("a", "one", 600_000)
    put("default", "free", 600_000)
    with pytest.raises(InvalidError, match='limits variables to 1 MiB, and has no room for "two"'):
        put("b", "two", 600_000)
    put("a", "one", 400_000)
    put("b", "two", 600_000)
    limit(world, variables_mb=-1)
    put("b", "two", 10)
    with pytest.raises(InvalidError, match="forbids variables"):
        put("b", "three", 1)
