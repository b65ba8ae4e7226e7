"""`with_job` and `not_with_job`, in constraints and in affinities."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_model import validation
from steppe_model.api.jobs import DispatchJobRequest
from steppe_model.api.nodes import DrainRequest
from steppe_model.base import HOUR
from steppe_model.spec.job import Parameterized, UpdatePolicy
from steppe_model.spec.job_affinity import lineage
from steppe_model.spec.task import Affinity, Constraint
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import LEVEL_ATTRIBUTE, Drain
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.building import blocked, change_node, commit, configure, hosts, sized, start
from tests.support.records import make_group, make_job, make_task
from tests.support.reports import succeed
from tests.support.world import World

RACK = "${meta.rack}"


def racks(*names, level=1):
    """Nodes n0, n1 and so on, one in each rack given. None is no rack."""
    world = World()
    for number, name in enumerate(names):
        meta = {"rack": name} if name else {}
        world.add_node(f"n{number}", meta=meta, attributes={LEVEL_ATTRIBUTE: str(level)})
    return world


def near(job, attribute=""):
    return Constraint(attribute, "with_job", job)


def away(job, attribute=""):
    return Constraint(attribute, "not_with_job", job)


def on(node):
    return Constraint("${node.unique.name}", "=", node)


def job(id, *constraints, count=1, cpu=100, **fields):
    return sized(id, cpu, count, constraints=constraints, **fields)


def explained(world, id):
    explainer = world.scheduler.explainer(world.job(id), world.now)
    while explainer.step():
        pass
    (finding,) = explainer.findings
    return finding.explanation


def dispatch(world, id):
    launch = world.apply(commands.DispatchJob(DispatchJobRequest(id))).written.job_id
    world.settle()
    return launch


@pytest.mark.parametrize("first", ["db", "web"])
@pytest.mark.parametrize(("attribute", "second_on"), [("", "n1"), (RACK, "n2")])
def test_jobs_keep_apart_whichever_comes_first(first, attribute, second_on):
    world = racks("a", "a", "b")
    jobs = {"db": job("db"), "web": job("web", away("db", attribute))}
    world.run(jobs.pop(first))
    ((second, later),) = jobs.items()
    world.run(later)
    assert (hosts(world, first), hosts(world, second)) == (["n0"], [second_on])
    world.check()


@pytest.mark.parametrize("order", [("db", "web"), ("web", "db")])
def test_a_plan_keeps_away_from_one_in_flight(order):
    world, jobs = racks("a", "b"), {"db": job("db"), "web": job("web", away("db"))}
    runs = [start(world, jobs[each]) for each in order]
    plans = [next(each) for each in runs]
    assert [commit(world, each) for each in plans] == ["", ""]
    assert [hosts(world, each) for each in order] == [["n0"], ["n1"]]


@pytest.mark.parametrize("order", [("db", "web"), ("web", "db")])
def test_the_state_machine_refuses_the_later_of_two_plans_that_missed_each_other(order):
    world, jobs = racks("a", "a", "b"), {"db": job("db"), "web": job("web", away("db", RACK))}
    evaluations = [world.state.evals[world.submit(jobs[each]).eval_ids[0]] for each in order]
    first, second = (next(Scheduler(world.state).plan(it, world.now, 1)) for it in evaluations)
    assert commit(world, first) == ""
    assert "not_with_job db by ${meta.rack}" in commit(world, second)
    world.settle()
    assert [hosts(world, each) for each in order] == [["n0"], ["n2"]]


def test_an_update_in_place_is_refused_if_the_other_job_has_come_meanwhile():
    world = racks("a", "b")
    world.run(job("web"))
    world.run_nodes()
    (update,) = start(world, job("web", away("db")))
    (placing,) = start(world, job("db"))
    assert (commit(world, placing), len(update.updates)) == ("", 1)
    assert "not_with_job db" in commit(world, update)
    world.run_nodes()
    assert (hosts(world, "db"), hosts(world, "web")) == (["n0"], ["n1"])


def test_a_job_that_gave_way_to_a_refused_plan_wakes():
    world = racks("a", "a")
    db = world.state.evals[world.submit(job("db", on("n0"))).eval_ids[0]]
    plan = next(world.scheduler.plan(db, world.now, 1))
    web = world.submit(job("web", on("n1"), away("db", RACK))).eval_ids[0]
    world.evaluate(world.state.evals[web])
    world.stop_job("db")
    world.settle()
    assert blocked(world)
    assert commit(world, plan)
    world.blocked_evals.refused(plan)
    world.settle()
    assert hosts(world) == ["n1"]


@pytest.mark.parametrize("first", ["db", "web"])
def test_a_job_waits_until_the_other_has_exited_from_the_rack(first):
    world = racks("a", "a")
    jobs = {"db": job("db", on("n0")), "web": job("web", on("n1"), away("db", RACK))}
    world.run(jobs.pop(first))
    ((second, later),) = jobs.items()
    world.run(later)
    world.run_nodes()
    world.stop_job(first)
    world.settle()
    assert blocked(world, second)
    world.run_nodes()
    assert len(hosts(world, second)) == 1


def test_a_job_wakes_when_the_others_node_changes_its_rack():
    world = racks("a", "a")
    world.run(job("db", on("n0")))
    world.run(job("web", on("n1"), away("db", RACK)))
    change_node(world, "n0", meta={"rack": "b"})
    world.settle()
    assert hosts(world) == ["n1"]


def test_a_job_waits_for_one_that_is_absent_and_is_not_tried_for_other_news():
    world = racks("a", "b", "b")
    failure = world.run(job("web", near("cache", RACK), count=2)).failures["app"]
    assert failure.constraint_filtered == {"with_job cache by ${meta.rack}": 3}
    explanation = explained(world, "web")
    detail = 'a holds 0 of job "cache", wanted at least 1; no node has any'
    assert explanation.refusals[0].detail == detail
    assert explanation.suggestion == "Remove the constraint with_job cache by ${meta.rack}."
    runs = world.runs
    world.add_node("n3", meta={"rack": "c"})
    world.settle()
    assert world.runs == runs
    world.run(job("cache", on("n2"), cpu=4000))
    assert hosts(world) == ["n1", "n1"]


def test_plan_and_explain_name_the_job_whose_rule_it_is():
    world = racks("a")
    world.run(job("web", away("db")))
    failure = world.dry_run(job("db"))[-1].outcome.failures["app"]
    assert failure.constraint_filtered == {'not_with_job db of job "web"': 1}
    world.run(job("db"))
    explanation = explained(world, "db")
    (refusal,) = explanation.refusals
    assert refusal.rule == 'not_with_job db of job "web"'
    assert refusal.detail == 'the node holds 1 of job "web", allowed 0'
    assert explanation.suggestion == 'Add a node like "n0".'


def test_a_dry_run_finds_a_job_that_no_stored_rule_names():
    world = racks("a", "b")
    world.run(job("cache", on("n1")))
    assert not world.state.indexes.job_affinity.named
    (plan,) = world.dry_run(job("web", away("cache")))
    assert plan.placements[0].allocation.node_id == "n0"


def test_a_rule_may_name_one_group():
    world = racks("a", "b")
    world.run(job("web", on("n0"), away("db primary")))
    world.run(make_job("db", groups=(make_group("primary"), make_group("replica"))))
    assert {it.group: it.node_id for it in world.live("db")} == {"primary": "n1", "replica": "n0"}
    world.run(job("backup", near("db primary")))
    assert hosts(world, "backup") == ["n1"]


def test_a_node_without_the_attribute_shares_it_with_no_other():
    world = racks(None, None, "a")
    world.run(job("db", on("n0")))
    failure = world.run(job("api", near("db", RACK))).failures["app"]
    assert failure.constraint_filtered['missing property "${meta.rack}"'] == 2
    world.run(job("web", away("db", RACK), count=2))
    assert hosts(world) == ["n2", "n2"]
    world.run(job("db", count=2))
    assert hosts(world, "db") == ["n0", "n1"]


def test_a_name_means_nothing_in_another_namespace():
    world = racks("a")
    world.apply(commands.PutNamespace(Namespace("other")))
    world.run(job("db", namespace="other"))
    world.run(job("web", away("db")))
    world.run(job("db", count=2, namespace="other"))
    world.run(job("api", near("db")))
    assert (len(world.live("db", "other")), hosts(world), hosts(world, "api")) == (2, ["n0"], [])


def test_a_parent_stands_for_its_launches_and_they_can_keep_apart():
    world = racks("a", "b", "c")
    world.submit(job("etl", away("etl"), count=2, type="batch", parameterized=Parameterized()))
    world.run(job("web", away("etl")))
    first, second = dispatch(world, "etl"), dispatch(world, "etl")
    assert (hosts(world), hosts(world, first), hosts(world, second)) == (["n0"], ["n1", "n2"], [])
    succeed(world, world.live(first)[0])
    assert len(set(hosts(world, second))) == 1
    assert len(hosts(world, second)) == 2
    world.check()


def test_the_names_of_a_launch():
    launch = "team/etl/dispatch-1-ab/periodic-2"
    assert lineage(launch) == ("team/etl", "team/etl/dispatch-1-ab", launch)


def test_launches_that_wait_for_the_same_job_stand_in_one_line():
    world = racks("a")
    world.run(job("db"))
    world.submit(job("etl", away("db"), type="batch", parameterized=Parameterized()))
    launches = [dispatch(world, "etl") for _ in range(5)]
    assert len(world.scheduler.queue.lines.by_kind) == 1
    world.stop_job("db")
    world.run_nodes()
    assert all(hosts(world, each) for each in launches)


def test_a_job_that_must_keep_away_holds_up_no_equal_job_and_reserves_nothing():
    world = racks("a")
    world.run(job("full", cpu=3000, type="batch"))
    for name in ("first", "second"):
        world.run(job(name, cpu=3000, type="batch"))
    world.run(job("web", away("first")))
    succeed(world, world.live("full")[0])
    assert (hosts(world, "first"), hosts(world, "second")) == ([], ["n0"])
    assert not world.scheduler.queue.reservations(world.now)


def test_adding_the_rule_replaces_only_what_breaks_it():
    world = racks("a", "b", "c")
    world.run(job("db", on("n0")))
    world.run(job("web", count=2))
    world.run_nodes()
    kept = {each.id for each in world.live() if each.node_id != "n0"}
    world.run(job("web", away("db"), count=2))
    world.run_nodes()
    assert len(kept) == 1
    assert kept < {each.id for each in world.live()}
    assert "n0" not in hosts(world)


@pytest.mark.parametrize("canary", [0, 2])
def test_an_update_of_the_other_job_stays_where_it_is_relied_on(canary):
    def cache(release):
        update = UpdatePolicy(canary=canary, auto_promote=bool(canary))
        task = make_task(env={"release": release})
        return make_job("cache", group=make_group(count=2, task=task, update=update))

    world = racks("a", "b", "c")
    world.run(cache("1"))
    world.run(job("web", near("cache"), count=2))
    world.run(job("lure", on("n2"), cpu=3000))
    world.run_nodes()
    world.run(cache("2"))
    world.run_nodes()
    assert {each.job_version for each in world.live("cache")} == {1}
    assert hosts(world, "cache") == hosts(world) == ["n0", "n1"]


def test_a_drain_moves_both_and_they_meet_again():
    world = racks("a", "a", "b")
    world.run(job("cache"))
    world.run(job("web", near("cache")))
    world.run(job("lure", on("n2"), cpu=3000))
    world.run_nodes()
    world.apply(commands.SetDrain(DrainRequest("n0", Drain(deadline=HOUR))))
    world.run_nodes()
    assert hosts(world, "cache") == hosts(world) == ["n2"]


def test_a_service_outlives_the_job_that_it_was_placed_with():
    world = racks("a")
    world.run(job("cache"))
    world.run(job("web", near("cache")))
    world.stop_job("cache")
    world.run_nodes()
    assert hosts(world) == ["n0"]


def test_a_system_job_follows_the_other_job():
    world = racks("a", "b")
    failure = world.run(job("exporter", near("db"), type="system")).failures["app"]
    assert failure.constraint_filtered == {"with_job db": 2}
    world.run(job("db", on("n1")))
    world.run(job("scan", away("db"), type="system"))
    world.run_nodes()
    assert (hosts(world, "exporter"), hosts(world, "scan")) == (["n1"], ["n0"])
    world.stop_job("db")
    world.settle()
    assert (hosts(world, "exporter"), hosts(world, "scan")) == (["n1"], ["n0"])
    world.run_nodes()
    assert (hosts(world, "exporter"), hosts(world, "scan")) == ([], ["n0", "n1"])


def test_a_system_job_keeps_away_from_a_job_that_names_it():
    world = racks("a", "a")
    world.run(job("db", away("scan")))
    world.run(job("scan", Constraint(RACK, "distinct_property"), type="system"))
    assert hosts(world, "scan") == ["n1"]
    world.run(job("scan", type="system"))
    world.stop_job("db")
    world.run_nodes()
    assert hosts(world, "scan") == ["n0", "n1"]


def test_a_gang_takes_a_rack_that_is_open_to_it_or_waits_whole():
    def gang(id):
        rules = Constraint(RACK, "same_property"), away("db")
        task = make_task(cpu=3000)
        return make_job(
            id, "batch", group=make_group(count=2, task=task, gang=True, constraints=rules)
        )

    world = racks("a", "a", "b", "b", level=2)
    world.run(job("db", on("n1")))
    world.run(gang("first"))
    world.run(gang("second"))
    assert (hosts(world, "first"), hosts(world, "second")) == (["n2", "n3"], [])
    world.stop_job("db")
    world.run_nodes()
    assert hosts(world, "second") == ["n0", "n1"]


@pytest.mark.parametrize("gang", [False, True])
def test_preemption_spares_the_job_to_run_with(gang):
    world = racks("a", level=2)
    configure(world, preempt_service=True)
    world.run(job("cache", cpu=1500, priority=10))
    group = make_group(task=make_task(cpu=1500), gang=gang)
    world.run(make_job("filler", "batch", group=group, priority=20))
    world.run(job("web", near("cache"), cpu=1500, priority=90))
    assert [hosts(world, each) for each in ("web", "cache", "filler")] == [["n0"], ["n0"], []]


def test_preemption_does_not_clear_a_node_of_the_job_to_keep_away_from():
    world = racks("a")
    configure(world, preempt_service=True)
    world.run(job("db", cpu=3000, priority=10))
    world.run(job("web", away("db"), cpu=3000, priority=90))
    assert (hosts(world, "db"), hosts(world)) == (["n0"], [])


@pytest.mark.parametrize(
    ("operator", "weight", "node", "term"),
    [("with_job", 50, "n1", 1), ("with_job", -50, "n2", 0), ("not_with_job", 50, "n2", 1)],
)
def test_an_affinity_prefers_and_gives_way_when_there_is_no_room(operator, weight, node, term):
    world = racks("a", "a", "b")
    world.run(job("db", on("n0"), cpu=4000))
    liking = (Affinity(RACK, operator, "db", weight),)
    world.run(job("web", cpu=3000, count=2, affinities=liking))
    first = world.live()[0]
    assert (first.node_id, first.score.affinity) == (node, term)
    assert hosts(world) == ["n1", "n2"]


def test_nothing_is_kept_for_jobs_that_no_rule_relates():
    world = racks("a")
    world.run(job("db"))
    world.run(job("web", near("db")))
    world.run(job("plain"))
    index = world.state.indexes.job_affinity
    assert list(index.hosts) == [("default", "db")]
    assert index.subject(world.job("plain").job, world.job("plain").job.groups[0]) is None


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (job("web", away("")), "needs a value"),
        (job("web", away("db ")), "needs a value"),
        (job("web", away("${meta.job}")), "needs a value"),
        (job("web", away("db\n")), "control characters"),
        (job("web", away("db", "rack")), "plain text"),
        (job("web", away("web app")), "distinct_hosts"),
        (job("web", near("web"), type="batch", parameterized=Parameterized()), "first launch"),
        (make_job(task=make_task(constraints=(near("db"),))), "not on a task"),
        (job("web", *(away(f"db{n}") for n in range(101))), "at most 100 rules"),
        (replace(job("web"), affinities=(Affinity("", "with_job", "db", 0),)), "may not be 0"),
    ],
)
def test_a_mistake_is_refused(wrong, message):
    (problem,) = validation.problems(wrong)
    assert message in problem.message
