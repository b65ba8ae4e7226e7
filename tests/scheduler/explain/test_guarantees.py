from tests.scheduler.building import cluster, configure
from tests.scheduler.sharing import gpus, guarantee, run, work

PROTECTED = "making room would evict work that a guarantee protects"


def explain(world, job, node_id=""):
    run(world, job)
    explainer = world.scheduler.explainer(world.job(job.id, job.namespace), world.now, node_id)
    while explainer.step():
        pass
    return explainer


def refusals(world, job):
    (finding,) = explain(world, job).findings
    return [(each.rule, each.nodes, each.detail) for each in finding.explanation.refusals]


def test_a_guarantee_that_services_have_borrowed_is_explained():
    world = cluster("dc1", "dc1")
    guarantee(world, "a", cpu=8000)
    run(world, work("a/own", 4000, on="n0"), work("web", 4000, type="service"))
    borrowed, full = refusals(world, work("a/owner"))
    assert borrowed[:2] == ("guarantee", 1) and "borrow the room for services" in borrowed[2]
    assert full[:2] == ("cpu", 1)


def test_a_job_beyond_its_guarantee_is_told_the_figures():
    world = cluster("dc1", devices=gpus(4))
    guarantee(world, "a", gpus=2)
    run(world, work("a/own", gpus=1), work("borrower", gpus=3))
    held = 'namespace "a" holds 1 of its guaranteed 2 GPUs, and this needs 2'
    assert refusals(world, work("a/owner", gpus=2)) == [
        ("guarantee", 1, f"others borrow the room, but {held}")
    ]
    ((_, _, detail),) = refusals(world, work("a/plain", 3000))
    assert detail.endswith("names none of the resources that this uses")


def test_room_within_another_guarantee_is_not_offered_by_preemption():
    world = cluster("dc1")
    configure(world, preempt_batch=True)
    guarantee(world, "a", cpu=4000)
    guarantee(world, "b", cpu=4000)
    run(world, work("b/low", 4000, priority=10))
    assert refusals(world, work("high")) == [("guarantee", 1, PROTECTED)]
    assert refusals(world, work("a/owner")) == [("guarantee", 1, PROTECTED)]


def test_victims_that_may_not_all_go_are_explained_for_the_job_and_for_the_node():
    world = cluster("dc1")
    guarantee(world, "a", cpu=4000)
    guarantee(world, "b", cpu=3000)
    run(world, work("b/borrower", count=4))
    owner = work("a/owner", 2000)
    assert refusals(world, owner) == [("guarantee", 1, PROTECTED)]
    (judgement,) = explain(world, owner, "n0").judgements
    failed = [(each.rule, each.detail) for each in judgement.verdicts if not each.passed]
    assert (failed, judgement.score) == ([("guarantee", PROTECTED)], None)
