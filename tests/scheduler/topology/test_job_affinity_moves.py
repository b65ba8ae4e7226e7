"""Rules between jobs, beside replacements that start first and room that is reserved."""

from steppe_model.spec.job import UpdatePolicy
from tests.scheduler.building import blocked, hosts
from tests.scheduler.reconcile.stage import drain, judge, move
from tests.scheduler.topology.test_job_affinity import RACK, away, job, near, on, racks
from tests.support.records import make_group, make_job, make_task
from tests.support.reports import succeed


def cache(release, count=1, constraints=()):
    task, update = make_task(env={"release": release}), UpdatePolicy(start_first=True)
    group = make_group(count=count, task=task, update=update, constraints=constraints)
    return make_job("cache", group=group)


def running(world, *jobs):
    for each in jobs:
        world.run(each)
    world.run_nodes()
    return world


def replacements(world, id):
    return [each for each in world.live(id) if each.awaits_handover]


def test_a_drain_starts_both_jobs_on_the_new_node_before_it_stops_either():
    world = running(racks("a", "b", level=2), job("cache"), job("web", near("cache")))
    drain(world, "n0", 600)
    assert hosts(world, "cache") == hosts(world) == ["n0", "n1"]
    world.run_nodes()
    assert hosts(world, "cache") == hosts(world) == ["n1"]
    world.check()


def test_a_drained_service_runs_on_until_the_other_job_has_left_a_node():
    world = running(racks("a", "b", level=2), job("web", away("db")), job("db"))
    drain(world, "n0", 600)
    assert (hosts(world), bool(blocked(world))) == (["n0"], True)
    world.stop_job("db")
    world.run_nodes()
    assert hosts(world) == ["n1"]


def test_a_job_keeps_away_from_the_old_copy_and_from_its_replacement():
    world = running(racks("a", "a", "b", level=2), cache("1", constraints=(on("n0"),)))
    world.run(cache("2", constraints=(on("n2"),)))
    world.run(job("web", away("cache", RACK)))
    assert (hosts(world, "cache"), hosts(world)) == (["n0", "n2"], [])
    world.run_nodes()
    assert hosts(world) == ["n0"]


def test_a_job_joins_the_replacement_and_not_the_copy_that_is_about_to_stop():
    world = running(racks("a", "b", level=2), cache("1", constraints=(on("n0"),)))
    world.run(cache("2", constraints=(on("n1"),)))
    world.run(job("web", near("cache"), count=2))
    assert hosts(world) == ["n1", "n1"]
    world.check()


def test_the_old_copy_is_company_again_when_its_replacement_has_failed():
    world = running(racks("a", "b", level=2), cache("1", constraints=(on("n0"),)))
    world.run(cache("2", constraints=(on("n1"),)))
    world.run(job("web", near("cache"), on("n0")))
    assert hosts(world) == []
    judge(world, replacements(world, "cache"), healthy=False)
    assert hosts(world) == ["n0"]
    world.check()


def test_an_update_that_starts_first_leaves_no_node_without_the_job_at_any_step():
    world = running(racks("a", "b", level=2), cache("1", 2), job("web", near("cache"), count=2))
    running(world, job("lure", on("n1"), cpu=2000))
    world.run(cache("2", 2))
    for _ in range(2):
        (new,) = replacements(world, "cache")
        assert new.node_id == world.state.allocs[new.previous_id].node_id
        judge(world, [new])
    assert hosts(world, "cache") == hosts(world) == ["n0", "n1"]


def test_a_move_to_a_node_that_a_rule_closes_is_dropped():
    world = running(racks("a", "b", level=2), job("db"), job("web", away("db")))
    move(world, world.live("db")[0], "n1")
    world.settle()
    (db,) = world.live("db")
    assert (db.node_id, db.move_to) == ("n0", "")


def test_a_system_job_reserves_room_only_where_its_rule_lets_it_run():
    world = running(racks("a", "b", level=2), job("db", on("n1")))
    for name in ("n0", "n1"):
        world.run(job(f"first-{name}", on(name), cpu=3500, type="batch"))
    world.run(job("exporter", near("db"), cpu=3800, type="system"))
    for name in ("n0", "n1"):
        world.run(job(f"small-{name}", on(name), cpu=300, type="batch"))
    assert (hosts(world, "small-n0"), hosts(world, "small-n1")) == (["n0"], [])
    succeed(world, world.live("first-n1")[0])
    assert hosts(world, "exporter") == ["n1"]
