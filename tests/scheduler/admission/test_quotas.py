"""What the scheduler places under a quota, and what it says of the rest."""

import pytest
from msgspec.structs import replace

from steppe_fsm import arguments, commands
from steppe_fsm.codec.plan_encoding import abridged
from steppe_model.base import SECOND
from steppe_model.spec.job import ReschedulePolicy, UpdatePolicy
from steppe_model.spec.task import DeviceRequest, Resources
from steppe_model.state.cluster import NodePool, SchedulerConfig
from steppe_model.state.node import DeviceGroup, NumaNode, Topology
from steppe_model.state.quota import QuotaResources
from steppe_scheduler import budget
from tests.support.quotas import AT_LEVEL_2, limit
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

CORES = Topology((NumaNode(cores=tuple(range(8)), distances=(10,)),), core_mhz=500)


def gpus(model, node):
    ids = tuple(f"{node}-{each}" for each in range(4))
    return (DeviceGroup("nvidia", "gpu", model, ids, {"memory": "16 GiB"}),)


def asking(id="web", count=5, type="service", gang=False, job=None, **resources):
    task = make_task(resources=Resources(**({"memory_mb": 100} | resources)))
    return make_job(id, type, group=make_group(count=count, task=task, gang=gang), **(job or {}))


def configure(world, **config):
    request = arguments.SetSchedulerConfig(SchedulerConfig(**config))
    world.apply(commands.SetSchedulerConfig(request))


@pytest.fixture
def world():
    world = World()
    world.add_node("n", topology=CORES, devices=gpus("T4", "n"), attributes=AT_LEVEL_2)
    yield world
    world.check()
    assert not world.refusals


def explanation(world, id="web"):
    explainer = world.scheduler.explainer(world.job(id), world.now)
    while explainer.step():
        pass
    (finding,) = explainer.findings
    return finding.explanation


@pytest.mark.parametrize(
    ("limits", "resources", "placed", "words"),
    [
        ({"cpu": 250}, {}, 2, "cpu exhausted (300 needed > 250 limit)"),
        ({"cpu": 1000}, {"cpu": 0, "cores": 1}, 2, "cpu exhausted (1500 needed > 1000 limit)"),
        ({"cores": 3}, {"cpu": 0, "cores": 1}, 3, "cores exhausted (4 needed > 3 limit)"),
        ({"cores": -1}, {"cpu": 0, "cores": 1}, 0, "0 limit); it can never fit this quota"),
        ({"cores": -1, "devices": {"gpu": 0}, "memory_max_mb": -1}, {}, 5, ""),
        ({"memory_mb": 100}, {}, 1, "memory exhausted (200 needed > 100 limit)"),
        ({"memory_max_mb": 300}, {}, 3, "memory_max exhausted (400 needed > 300 limit)"),
        ({"memory_max_mb": 900}, {"memory_max_mb": 400}, 2, "(1200 needed > 900 limit)"),
        ({"memory_max_mb": 900}, {"memory_max_mb": -1}, 0, "a task has no cap"),
        ({"memory_max_mb": -1}, {"memory_max_mb": 400}, 0, "memory_max exhausted"),
        (
            {"devices": {"nvidia/gpu/T4": 2000}},
            {"devices": (DeviceRequest("gpu"),)},
            2,
            'device "nvidia/gpu/T4" exhausted (3 needed > 2 limit)',
        ),
        (
            {"devices": {"gpu": 1000}},
            {"devices": (DeviceRequest("nvidia/gpu", fraction=0.3),)},
            3,
            "(1.2 needed > 1 limit)",
        ),
        (
            {"devices": {"gpu": 500}},
            {"devices": (DeviceRequest("gpu", memory_mb=4096),)},
            2,
            "(0.75 needed > 0.5 limit)",
        ),
        ({"pools": {"default": QuotaResources(cpu=100)}}, {}, 1, 'cpu in node pool "default"'),
        ({"pools": {"other": QuotaResources(cpu=-1)}}, {}, 5, ""),
    ],
)
def test_only_what_fits_each_limit_is_placed(world, limits, resources, placed, words):
    configure(world, memory_oversubscription=True)
    limit(world, "default", **limits)
    planned = world.dry_run(asking(**resources))[-1].outcome.failures
    failures = world.run(asking(**resources)).failures
    assert (len(world.live()), failures) == (placed, planned)
    if words:
        failure = failures["app"]
        assert (failure.quota, failure.unplaced, failure.nodes_exhausted) == ("q", 5 - placed, 0)
        assert words in failure.quota_exhausted[0]


def test_a_dry_run_counts_its_earlier_slices_in_their_pool(world, monkeypatch):
    monkeypatch.setattr(budget, "MAX_CHANGES", 2)
    world.apply(commands.PutNodePool(NodePool("gpu")))
    world.add_node("g", pool="gpu")
    limit(world, "default", pools={"gpu": QuotaResources(cpu=500)})
    plans = world.dry_run(asking(count=9, job={"node_pool": "gpu"}))
    assert [len(each.placements) for each in plans if each.placements] == [2, 2, 1]


def test_a_job_moves_on_to_the_devices_that_its_quota_still_allows(world):
    world.add_node("big", devices=gpus("A100", "big"))
    limit(world, "default", devices={"nvidia/gpu/A100": 1000})
    failure = world.run(asking(count=8, devices=(DeviceRequest("gpu"),))).failures["app"]
    assert sorted(each.node_id for each in world.live()) == ["big"] + ["n"] * 4
    assert (failure.quota, failure.dimension_exhausted["quota"]) == ("q", 1)
    limit(world, devices={"nvidia/gpu/A100": 3000})
    world.settle()
    assert len(world.live()) == 7


@pytest.mark.parametrize("memory_mb", [300, 150])
@pytest.mark.parametrize("gang", [False, True])
def test_a_full_or_lowered_quota_stops_nothing_and_allows_an_update(world, memory_mb, gang):
    job = asking(count=3, gang=gang)
    world.run(job)
    world.run_nodes()
    limit(world, "default", memory_mb=memory_mb)
    first = {each.id for each in world.live()}
    world.run(replace(job, priority=60))
    world.run_nodes()
    assert {each.id for each in world.live()} == first
    world.run(asking(count=3, gang=gang, cpu=101))
    world.run_nodes()
    assert [each.grant.cpu for each in world.live()] == [101] * 3
    assert world.run(asking(count=3, gang=gang, memory_mb=101)).failures["app"].quota == "q"
    assert [each.grant.memory_mb for each in world.live()] == [100] * 3


def test_a_canary_needs_room_in_the_quota(world):
    limit(world, "default", memory_mb=100)
    update = UpdatePolicy(canary=1)
    world.run(make_job(group=make_group(update=update)))
    world.run_nodes()
    changed = make_job(group=make_group(update=update, task=make_task(cpu=101)))
    assert world.run(changed).failures["app"].quota == "q"


def test_plans_in_flight_of_another_namespace_count(world):
    limit(world, "default", "b", memory_mb=300)
    plans = []
    for namespace in ("b", "default"):
        (eval_id,) = world.submit(make_job(count=2, namespace=namespace)).eval_ids
        plans.append(list(world.scheduler.plan(world.state.evals[eval_id], world.now, 0))[-1])
    assert [len(each.placements) for each in plans] == [2, 1]
    world.scheduler.release(plans[0])  # as if the log had refused it
    world.stop_job(namespace="b")
    assert not world.apply(abridged(plans[1])).refusal
    world.settle()
    assert len(world.live()) == 2


@pytest.mark.parametrize("devices", [(), (DeviceRequest("gpu"),)])
def test_nothing_is_preempted_for_work_that_the_quota_forbids(world, devices):
    configure(world, preempt_service=True)
    world.add_node("big", memory_mb=10, devices=gpus("A100", "big"))
    limit(world, "other", name="none")
    world.run(asking("low", 1, memory_mb=8000, job={"priority": 10, "namespace": "other"}))
    limit(world, "default", **({"devices": {"nvidia/gpu/T4": 0}} if devices else {"cpu": 50}))
    assert world.run(asking(count=1, devices=devices)).failures["app"].quota == "q"
    assert len(world.live("low", "other")) == 1
    limit(world)
    world.settle()
    assert (len(world.live()), len(world.live("low", "other"))) == (1, 0)


@pytest.mark.parametrize("job", [{"gang": True}, {"job": {"all_at_once": True}, "count": 3}])
def test_a_gang_over_its_quota_places_nothing_and_an_atomic_plan_what_fits(world, job):
    limit(world, "default", memory_mb=400)
    world.run(asking("other", 2))
    world.run(asking(**{"count": 3, "type": "batch"} | job))
    assert len(world.live()) == (0 if job.get("gang") else 2)
    world.stop_job("other")
    world.settle()
    assert len(world.live()) == 3


def test_a_system_job_runs_on_as_many_nodes_as_its_quota_holds(world):
    for name in "abc":
        world.add_node(name)
    limit(world, "default", cpu=200)
    assert world.run(make_job(type="system")).failures["app"].unplaced == 2
    limit(world, cpu=400)
    world.settle()
    assert len(world.live()) == 4


def test_a_failed_service_keeps_its_part_of_the_quota_from_batch_work(world):
    limit(world, "default", memory_mb=100)
    policy = ReschedulePolicy(delay=30 * SECOND, delay_function="constant", unlimited=True)
    world.run(make_job(group=make_group(reschedule=policy)))
    world.run_nodes()
    world.run(asking("sweep", type="batch"))
    world.report(world.live()[0], "failed")
    world.advance(10)
    assert not world.live("sweep")
    world.advance(30)
    world.report(world.live()[0], "failed")
    world.advance(1)
    world.stop_job()
    world.settle()
    assert len(world.live("sweep")) == 1


@pytest.mark.parametrize(("memory_mb", "advice"), [(250, "Wait until"), (50, "will not help")])
def test_explain_names_the_quota_and_no_node(world, memory_mb, advice):
    limit(world, "default", memory_mb=memory_mb)
    world.run(asking())
    found = explanation(world)
    assert [each.rule for each in found.refusals] == ['quota "q"']
    assert advice in found.suggestion
    assert not found.near_misses


@pytest.mark.parametrize("gang", [False, True])
@pytest.mark.parametrize("request_", [DeviceRequest("gpu"), DeviceRequest("gpu", fraction=0.6)])
def test_a_node_with_two_models_gives_the_one_that_the_quota_allows(gang, request_):
    world = World()
    world.add_node("both", devices=gpus("A100", "a") + gpus("T4", "t"), attributes=AT_LEVEL_2)
    limit(world, "default", devices={"nvidia/gpu/A100": 1000})
    failures = world.run(asking(count=6 - gang, gang=gang, devices=(request_,))).failures
    models = [each.grant.tasks["main"].devices[0].model for each in world.live()]
    assert sorted(models) == ["A100"] + ["T4"] * 4
    assert [each.quota for each in failures.values()] == ([] if gang else ["q"])
    assert not world.refusals
