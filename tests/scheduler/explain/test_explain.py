import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model.api.nodes import DrainRequest
from steppe_model.spec.job import EphemeralDisk, Network, Port, Spread, UpdatePolicy, Volume
from steppe_model.spec.task import Constraint, DeviceRequest, Numa, Resources
from steppe_model.state.explanation import placement_reason
from steppe_model.state.node import DeviceGroup, NumaNode, Topology
from tests.scheduler.building import (
    BALANCED,
    DISTINCT_HOSTS,
    cluster,
    configure,
    set_eligible,
    sized,
    with_ports,
)
from tests.scheduler.churn import Churn, random_job
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

PLAN9 = (Constraint("${attr.kernel.name}", "=", "plan9"),)


def explain(world, id="web", node_id=""):
    explainer = world.scheduler.explainer(world.job(id), world.now, node_id)
    while explainer.step():
        pass
    return explainer


def explained(world, job):
    world.run(job)
    (finding,) = explain(world, job.id).findings
    return finding.explanation


def carry_out(world, remedy):
    if remedy.job:
        world.submit(remedy.job)
    for node in remedy.nodes:
        world.register(node.id, node.facts)
        if world.state.nodes[node.id].drain and not node.drain:
            world.apply(commands.SetDrain(DrainRequest(node.id)))
        set_eligible(world, node.id, node.eligible)
    world.run_nodes()


def test_each_node_counts_under_its_first_refusal_with_wanted_and_actual():
    world = cluster("dc1", "dc1", "dc2")
    world.add_node("bsd", attributes={"kernel.name": "freebsd"})
    for name, memory_mb in (("node-7", 1000), ("node-8", 500)):
        world.add_node(name, attributes={"kernel.name": "plan9"}, memory_mb=memory_mb)
    job = sized("web", 100, memory_mb=1212, constraints=PLAN9, datacenters=("dc1",))
    found = explained(world, job)
    assert (found.group, found.waiting) == ("app", 1)
    assert [(each.rule, each.nodes, each.detail) for each in found.refusals] == [
        ("datacenters", 1, "${node.datacenter} is dc2, wanted dc1"),
        (
            "constraint ${attr.kernel.name} = plan9",
            3,
            "${attr.kernel.name} is linux, wanted plan9 (and 1 other value)",
        ),
        ("memory", 2, "at best short by 212 MB: 1000 MB free, wanted 1212"),
    ]
    nearest = found.near_misses[0]
    assert (nearest.node_name, nearest.detail[:23]) == ("node-7", "memory: short by 212 MB")
    assert found.suggestion == 'Lower the memory of task "main" from 1212 to 1000 MB.'


REQUIRE = make_task(resources=Resources(cpu=0, cores=3, numa=Numa("require")))
TWICE = (Constraint("${node.datacenter}", "distinct_property", "2"),)


def reserving(**resources):
    return make_job(task=make_task(resources=Resources(**resources)))


@pytest.mark.parametrize(
    ("job", "suggestion"),
    [
        (sized("web", 1000, 9), 'Lower the cpu of task "main" from 1000 to 800 MHz.'),
        (sized("web", 1000, 20), 'Add 3 nodes like "n0".'),
        (sized("web", 5000, type="system"), 'Lower the cpu of task "main" from 5000 to 4000 MHz.'),
        (make_job(datacenters=("dc9",)), 'Add "dc1" to the job\'s datacenters.'),
        (
            make_job(type="system", constraints=PLAN9),
            'Change the constraint ${attr.kernel.name} = plan9 to want "linux".',
        ),
        (make_job(count=3, constraints=DISTINCT_HOSTS), 'Add a node like "n0".'),
        (
            make_job(count=3, constraints=TWICE),
            "Raise distinct_property ${node.datacenter} from 2 to 3.",
        ),
        (
            make_job(count=4, constraints=BALANCED, datacenters=("dc1", "dc2")),
            'Remove "dc2" from the job\'s datacenters.',
        ),
        (with_ports("web", 80, count=3), 'Make port "p0" dynamic instead of 80.'),
        (make_job(task=REQUIRE), 'Set the NUMA affinity of task "main" to "prefer".'),
        (
            make_job(constraints=(Constraint("${meta.rack}", "is_set"),)),
            "Remove the constraint ${meta.rack} is_set.",
        ),
        (
            make_job(group=make_group(volumes=(Volume("v", "data"),))),
            'Offer the host volume "data" writable on node "n0".',
        ),
        (reserving(cpu=0, cores=41), 'Lower the cores of task "main" from 41 to 4.'),
        (
            reserving(devices=(DeviceRequest("gpu", 8),)),
            'Lower the count of device "gpu" of task "main" to 2.',
        ),
        (reserving(devices=(DeviceRequest("tpu", 8),)), 'Remove device "tpu" of task "main".'),
        (make_job(task=make_task(driver="exec")), 'Make the driver exec healthy on node "n0".'),
    ],
)
def test_the_suggestion_is_the_smallest_change_and_works(job, suggestion):
    topology = Topology((NumaNode(0, 0, (0, 1)), NumaNode(1, 1, (2, 3))), 100)
    world = cluster(
        "dc1", "dc1", topology=topology, devices=(DeviceGroup("v", "gpu", "m", ("a", "b")),)
    )
    world.run(job)
    (finding,) = explain(world).findings
    assert finding.explanation.suggestion == suggestion
    carry_out(world, finding.remedy)
    assert len(world.live()) == (2 if job.runs_on_every_node else job.groups[0].count)
    assert explain(world).findings == []


@pytest.mark.parametrize(
    ("put_away", "suggestion"),
    [
        (lambda world: set_eligible(world, "n1", False), 'Make node "n1" eligible.'),
        (lambda world: world.silence("n1"), 'Bring node "n1" back up.'),
    ],
)
def test_a_node_that_is_out_of_use_is_suggested_first(put_away, suggestion):
    world = cluster("dc1", "dc2")
    put_away(world)
    assert explained(world, make_job(count=4, constraints=BALANCED)).suggestion == suggestion


def test_nothing_is_suggested_when_no_single_change_would_do():
    found = explained(cluster("dc1"), sized("web", 9000, constraints=PLAN9))
    assert found.suggestion == ""
    assert found.near_misses[0].detail.count(";") == 1


def test_a_cluster_without_nodes_is_explained_too():
    found = explained(World(), make_job(count=2, constraints=BALANCED))
    assert (found.waiting, found.refusals, found.suggestion) == (2, (), "")


def test_a_group_for_which_room_appears_meanwhile_is_left_out():
    world = cluster("dc1")
    world.run(sized("hog", 4000, type="batch"))
    world.run(sized("web", 1000))
    explainer = world.scheduler.explainer(world.job(), world.now)
    explainer.step()
    world.stop_alloc(world.live("hog")[0])
    while explainer.step():
        pass
    assert explainer.findings == []


def test_explaining_leaves_no_trace():
    world = cluster("dc1")
    assert explained(world, sized("web", 4000, 3)).suggestion == 'Add 2 nodes like "n0".'
    assert world.run(sized("other", 100)).failures["app"].nodes_evaluated == 1


def test_a_node_gets_every_verdict_and_a_score_only_if_all_pass():
    world = cluster("dc1", "dc2")
    world.run(with_ports("holder", 80, datacenters=("dc2",)))
    world.run(with_ports("web", 80, datacenters=("dc1",), constraints=DISTINCT_HOSTS))
    (home,), (other,) = (explain(world, node_id=each).judgements for each in ("n0", "n1"))
    assert (home.running, home.score) == (1, world.live()[0].score)
    assert [each.rule for each in home.verdicts if each.passed] == [
        *("node pool", "datacenters", "node status", 'port "p0"', "drivers", "disk space"),
        *("distinct_hosts", "cpu", "memory", "disk", "ports and hardware"),
    ]
    assert other.score is None
    assert [each.detail for each in other.verdicts if not each.passed] == [
        "${node.datacenter} is dc2, wanted dc1",
        'port 80 is taken or reserved, wanted for "p0"',
    ]


def test_room_by_preemption_is_shown():
    world = cluster("dc1")
    configure(world, preempt_service=True)
    world.run(sized("low", 1000, priority=10))
    world.run(sized("peer", 2500))
    (refusal,) = explained(world, sized("web", 2000)).refusals
    assert "short by 500 MHz: 500 MHz free and 1000 by preemption" in refusal.detail


def test_a_node_that_preemption_would_not_clear_is_counted():
    world = cluster("dc1")
    configure(world, preempt_service=True)
    world.run(with_ports("holder", 80))
    world.run(sized("low", 3900, priority=10))
    (refusal,) = explained(world, with_ports("web", 80)).refusals
    assert (refusal.nodes, refusal.detail[:16]) == (1, "port 80 is taken")


def test_a_system_job_is_judged_by_what_runs_on_the_node_while_it_waits_for_another():
    world = cluster("dc1")
    world.add_node("small", cpu=1000)
    world.run(sized("web", 3000, type="system"))
    (home,), (other,) = (explain(world, node_id=each).judgements for each in ("n0", "small"))
    assert (home.running, home.score) == (1, world.live()[0].score)
    assert [each.rule for each in other.verdicts if not each.passed] == ["cpu"]


@pytest.mark.parametrize("policy", [UpdatePolicy(), UpdatePolicy(canary=1, auto_promote=True)])
@pytest.mark.parametrize(
    ("cpu", "suggestion"),
    [(4100, 'Lower the cpu of task "main" from 4100 to 4000 MHz.'), (9000, "Make nodes")],
)
def test_a_suggestion_carries_a_rollout_to_its_end(policy, cpu, suggestion):
    def version(cpu):
        return make_job(group=make_group(count=3, task=make_task(cpu=cpu), update=policy))

    world = cluster(*["dc1"] * 4)
    for name in "abcde":
        set_eligible(world, world.add_node(name, cpu=9000), False)
    world.run(version(100))
    world.run_nodes()
    world.run(version(cpu))
    (finding,) = explain(world).findings
    assert finding.explanation.waiting == 1
    assert finding.explanation.suggestion.startswith(suggestion)
    assert len(finding.remedy.nodes) in (0, 3)
    carry_out(world, finding.remedy)
    assert [each.job_revision for each in world.live()] == [world.job().revision] * 3


def test_added_nodes_allow_for_system_jobs_other_groups_and_unique_values():
    world = cluster("dc1")
    world.run(sized("daemon", 1000, type="system"))
    assert explained(world, sized("web", 1000, 15)).suggestion == 'Add 4 nodes like "n0".'

    network = Network(ports=(Port("http", 80),))
    world = cluster("dc1")
    world.run(make_job(groups=tuple(make_group(n, 3, make_task(cpu=4000)) for n in "ab")))
    assert [each.explanation.suggestion for each in explain(world).findings] == [
        'Add 2 nodes like "n0".',
        'Add 5 nodes like "n0".',
    ]

    apart = (Constraint("${attr.unique.hostname}", "distinct_property", "1"),)
    job = make_job(group=make_group(count=2, constraints=apart, network=network))
    assert explained(cluster("dc1"), job).suggestion == 'Add a node like "n0".'


def test_an_allocation_says_why_its_node_won():
    def sticky(cpu):
        disk = EphemeralDisk(sticky=True)
        return make_job("sticky", group=make_group(task=make_task(cpu=cpu), ephemeral_disk=disk))

    world = cluster("dc1")
    world.add_node("driverless", drivers={})
    configure(world, preempt_service=True)
    reasons = {
        "1 of 2 nodes qualified; of those with room, it scored highest": sticky(100),
        "sticky disk": sticky(200),
        "served the spread best": make_job("spread", spreads=(Spread("${node.datacenter}"),)),
        "a system job runs on every node": make_job("system", "system"),
        "none had room; preempting 3 allocations": sized("big", 4000, priority=90),
    }
    for reason, job in reasons.items():
        world.run(job)
        world.run_nodes()
        assert reason in placement_reason(world.live(job.id)[0])


def test_every_suggestion_places_its_group():
    kinds = set()
    for seed in range(80):
        churn = Churn(seed)
        world, rng = churn.world, churn.rng
        for _ in range(3):
            churn.disturb()
        # Bystanders that wait, or follow nodes, would race the job for what the change frees.
        for other in (random_job(rng, id) for id in "ab"):
            if not world.dry_run(other)[-1].outcome.failures:
                world.run(other)
        configure(world)
        shape = rng.choice(("service", "service", "batch", "system")), rng.choice((1, 2))
        earlier, job = (replace(random_job(rng, "web", *shape), priority=20) for _ in range(2))
        if seed % 2 and not world.dry_run(earlier)[-1].outcome.failures:
            world.run(earlier)
            world.run_nodes()
        world.run(job)
        world.run_nodes()
        failures = world.dry_run(job)[-1].outcome.failures
        findings = explain(world).findings
        assert {each.explanation.group: each.explanation.waiting for each in findings} == {
            name: each.unplaced for name, each in failures.items()
        }
        for found, remedy, _ in findings[:1]:
            nodes = found.waiting * (job.type == "system") or len(world.state.nodes)
            assert sum(each.nodes for each in found.refusals) == nodes
            if remedy:
                kinds.add(found.suggestion.split()[0])
                carry_out(world, remedy)
                left = world.dry_run(world.job().job)[-1].outcome.failures
                assert found.group not in left, (seed, found.suggestion)
    assert kinds >= {"Add", "Lower", "Make"}


def test_the_cluster_may_change_between_steps():
    for seed in range(8):
        churn = Churn(seed)
        world = churn.world
        for _ in range(4):
            world.run(job := churn.job())
        explainer = world.scheduler.explainer(world.job(job.id), world.now, min(world.state.nodes))
        while explainer.step():
            churn.disturb()
            if churn.rng.random() < 0.2:
                world.run(churn.job())
        assert {each.explanation.group for each in explainer.findings} <= {
            each.name for each in job.groups
        }
        world.check()
