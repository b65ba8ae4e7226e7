"""The head collects room, and others use it only if they are out of it in time."""

import random

import pytest

from steppe_model.base import SECOND
from steppe_model.spec.job import Network, Port
from steppe_model.spec.task import Constraint, DeviceRequest, Resources
from steppe_model.state.node import DeviceGroup
from steppe_scheduler.admission import heads
from steppe_scheduler.admission.running import OVERDUE
from steppe_scheduler.blocked.evals import BlockedEvals
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.admission.building import (
    add_node,
    batch,
    cluster,
    finish,
    reservations,
    run,
    running,
)
from tests.support.records import make_group, make_job, make_task
from tests.support.reports import succeed

RESERVED = "queue: reserved for a job ahead"


def with_a_head(nodes=1, **weights):
    """Two slots are free, and the head's four will be in 100 s."""
    world = cluster(nodes, **weights)
    run(world, batch("blocker", 2, 100), batch("head", 4, 50, priority=60))
    return world


def test_an_urgent_large_job_does_not_wait_for_all_the_small_ones():
    world = cluster()
    run(world, *(batch(f"s{number}") for number in range(48)), batch("big", 4, priority=100))
    assert [finish(world, f"s{number}") for number in range(4)] == [[], [], [], ["big"]]
    assert finish(world, "big") == ["s4", "s5", "s6", "s7"]


def test_small_jobs_that_keep_coming_do_not_starve_a_big_one():
    world = cluster()
    run(world, batch("s0"), batch("big", 4), batch("s1"), batch("s2"))
    assert running(world) == {"s0"}
    assert finish(world, "s0") == ["big"]


@pytest.mark.parametrize(("limit", "starts"), [(99, True), (101, False), (0, False)])
def test_work_backfills_only_if_its_limit_ends_it_in_time(limit, starts):
    world = with_a_head()
    job = batch("later", 1, limit)
    said = world.dry_run(job)[-1]
    run(world, job)
    assert ("later" in running(world)) == bool(said.placements) == starts
    if not starts:
        assert said.outcome.failures["app"].dimension_exhausted == {RESERVED: 1}


def test_a_gang_that_only_the_reservation_keeps_out_says_so():
    world = with_a_head()
    failure = world.run(batch("later", count=2, gang=True)).failures["app"]
    assert failure.dimension_exhausted == {RESERVED: 1}


def test_each_group_of_a_job_is_judged_by_its_own_limit():
    world = with_a_head()
    groups = make_group("short", max_run_duration=SECOND), make_group("long")
    run(world, make_job("both", "batch", groups=groups))
    assert [each.group for each in world.live("both")] == ["short"]


def test_long_work_may_have_what_the_head_will_not_need():
    world = cluster()
    run(world, batch("blocker", 2, 100), batch("head", 3, priority=60), batch("a"), batch("b"))
    assert running(world) == {"blocker", "a"}
    assert finish(world, "blocker") == ["head"]


def test_a_gang_reserves_the_nodes_that_come_free_last_and_leaves_the_spare_one():
    world = cluster(4)
    run(world, batch("blocker", 4, 100, count=2, gang=True))
    run(world, batch("head", 4, count=3, gang=True, priority=60), batch("a", 4), batch("b", 4))
    assert running(world) == {"blocker", "a"}
    assert finish(world, "blocker") == ["head"] * 3


def test_the_limit_counts_from_the_start_of_the_tasks():
    world = with_a_head()
    run(world, batch("later", 1, 120))
    world.now += 30 * SECOND
    world.report(world.live("blocker")[0], "running")
    assert reservations(world)["head"].start(world.now) == world.now + 100 * SECOND


def test_the_room_is_offered_again_when_the_head_is_stopped():
    world = with_a_head()
    run(world, batch("later"))
    world.stop_job("head")
    assert finish(world) == ["later"]


def test_a_job_of_higher_priority_takes_the_reserved_room():
    world = with_a_head()
    run(world, batch("urgent", priority=61))
    assert "urgent" in running(world)


@pytest.mark.parametrize(
    "hopeless",
    [
        batch("hopeless", 5),
        batch("hopeless", 4),  # the service never leaves
        batch("hopeless", 2, count=2, gang=True),
        batch("hopeless", count=2, gang=True, rules=(Constraint(operator="distinct_hosts"),)),
        batch("hopeless", 2, datacenters=("elsewhere",)),
    ],
)
def test_a_job_that_can_never_fit_blocks_nobody_and_hides_no_head(hopeless):
    world = cluster()
    run(world, batch("web", type="service"), batch("first"), hopeless, batch("second"))
    assert running(world) == {"web", "first", "second"}
    run(world, batch("head", 3), batch("last"))
    assert list(reservations(world)) == ["head"]
    assert "last" not in running(world)


def test_a_head_that_lacks_something_else_than_room_is_passed_over():
    world = cluster(0)
    add_node(world, "n0", datacenter="dc1")
    rules = (Constraint(operator="balance_datacenters"),)
    run(world, batch("stuck", 2, count=2, rules=rules, datacenters=("dc1", "dc2"), priority=60))
    run(world, batch("later", 2))
    assert len(world.live("stuck")) == 1
    assert "later" in running(world)


def test_each_set_of_nodes_has_its_own_head():
    world = cluster(0)
    for name in ("east", "west"):
        add_node(world, name, datacenter=name)
    east, west = {"datacenters": ("east",)}, {"datacenters": ("west",)}
    run(world, batch("e0", **east), batch("east head", 4, **east), batch("w0", **west))
    assert running(world) == {"e0", "w0"}
    run(world, batch("west head", 4, **west), batch("anywhere"))
    assert list(reservations(world)) == ["east head", "west head"]
    assert finish(world, "w0") == ["west head"]


def test_a_service_takes_reserved_room_whatever_its_priority():
    world = with_a_head()
    run(world, batch("web", type="service", priority=1))
    assert "web" in running(world)


def test_batch_work_makes_way_for_a_waiting_service():
    world = cluster()
    run(world, *(batch(f"s{number}", priority=90) for number in range(8)))
    run(world, batch("web", 2, type="service"))
    assert [finish(world, f"s{number}") for number in range(3)] == [[], ["web"], ["s4"]]


def test_batch_work_makes_way_for_a_system_job_on_the_nodes_that_lack_it():
    world = cluster()
    run(world, *(batch(f"s{number}", 1, 100) for number in range(8)))
    run(world, batch("daemon", 2, type="system"))
    add_node(world, "served")
    world.settle()
    assert running(world) == {"daemon", "s0", "s1", "s2", "s3", "s4", "s5"}
    assert [finish(world, id) for id in ("s4", "s0", "s1")] == [["s6"], [], ["daemon"]]
    assert finish(world, "s2") == ["s7"]


def test_batch_work_makes_way_for_a_larger_version_of_a_system_job():
    world = cluster()
    run(world, batch("daemon", type="system"))
    run(world, *(batch(f"s{number}", 1, 100) for number in range(8)))
    run(world, batch("daemon", 3, type="system"))
    assert [finish(world, id) for id in ("s0", "s1")] == [[], ["daemon"]]


def test_a_head_is_not_starved_by_work_that_is_stuck_before_its_start():
    world = cluster(2)
    run(world, batch("stuck", 1, 60), *(batch(f"s{number}", 1, 3600) for number in range(3)))
    run(world, *(batch(f"other{number}", 1, 7200) for number in range(4)))
    run(world, batch("big", 4, 100, priority=90), batch("later", 1, 9000))
    assert finish(world, "s0", "s1", "s2") == []
    world.advance(60 + OVERDUE / SECOND + 1)
    assert "later" in running(world)
    run(world, batch("last", 3, 9000))
    assert [finish(world, f"other{number}") for number in range(4)] == [[], [], [], ["big"]]


def test_more_kinds_of_hopeless_jobs_than_one_search_looks_at_hide_no_head(monkeypatch):
    monkeypatch.setattr(heads, "MAX_LOOKS", 3)
    world = with_a_head()
    run(world, *(batch(f"huge{slots}", slots, priority=90) for slots in range(5, 15)))
    run(world, batch("later"))
    assert running(world) == {"blocker"}
    world.scheduler = Scheduler(world.state)
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)
    assert finish(world) == []


def test_a_job_that_can_never_fit_is_compared_with_the_nodes_once(monkeypatch):
    world = cluster()
    run(world, batch("huge", 9), batch("first"))
    monkeypatch.setattr(heads, "Reserver", None)
    queue = world.scheduler.queue
    assert queue.heads.usable_nodes(queue.lines.lines_of["default"][0].group, world.now) is None


def test_a_head_is_not_starved_by_work_that_never_ends_on_the_node_it_watches():
    world = cluster(2)
    on = [(Constraint("${node.unique.name}", "=", name),) for name in ("n0", "n1")]
    run(world, batch("endless", rules=on[0]), batch("stream", count=100, rules=on[1]))
    run(world, batch("head", 4, priority=60))
    assert reservations(world)["head"].start(world.now) is None
    started = []
    for _ in range(8):
        world.advance(5)
        started += finish(world, "stream", most=1)
    assert started.index("head") < 4


def test_short_work_backfills_once_work_with_no_limit_has_run_for_longer():
    world = cluster()
    run(world, batch("endless"), batch("head", 4, priority=60), batch("short", 1, 100))
    run(world, batch("unlimited"))
    world.advance(119)
    assert running(world) == {"endless"}
    world.advance(2)
    assert running(world) == {"endless", "short"}


def test_a_head_keeps_its_turn_as_the_other_namespace_makes_way():
    world = cluster(a=1, b=1)
    run(world, batch("yesterday", 4, namespace="a"))
    world.advance(3600)
    finish(world, "yesterday")
    run(world, batch("small", count=50, namespace="b"), batch("big", 4, namespace="a"))
    assert [finish(world, "small", most=1) for _ in range(4)] == [[], [], [], ["big"]]


def test_the_heads_static_port_is_not_given_to_later_work():
    def listening(id, slots, **fields):
        network = Network(ports=(Port("http", 8080),))
        group = make_group(task=make_task(cpu=1000 * slots), network=network)
        return make_job(id, "batch", group=group, **fields)

    world = cluster()
    run(world, batch("blocker", 3, 100), listening("head", 2), listening("later", 1))
    assert running(world) == {"blocker"}
    assert finish(world, "blocker") == ["head"]


def test_shares_of_cards_do_not_starve_a_job_that_needs_a_whole_one():
    def on_gpu(id, count=1, **request):
        resources = Resources(devices=(DeviceRequest("gpu", **request),))
        return batch(id, count=count, task=make_task(resources=resources))

    world = cluster(0)
    add_node(world, "gpus", devices=(DeviceGroup("nvidia", "gpu", "x", ("g0", "g1")),))
    run(world, *(on_gpu(f"s{number}", fraction=0.5) for number in range(4)), on_gpu("whole"))
    run(world, on_gpu("later", 20, fraction=0.5))
    started = [each for number in (0, 2, 1, 3) for each in finish(world, f"s{number}")]
    assert started.index("whole") <= 2


def test_a_gang_reserves_within_the_rack_that_is_free_first():
    world = cluster(0)
    for rack in "ab":
        for number in range(2):
            add_node(world, f"{rack}{number}", meta={"rack": rack})
    for rack, limit in (("a", 200), ("b", 100)):
        run(world, batch(rack, 4, limit, rules=(Constraint("${meta.rack}", "=", rack),)))
    together = (Constraint("${meta.rack}", "same_property"),)
    run(world, batch("head", 4, count=2, gang=True, rules=together), batch("later", 4))
    assert reservations(world)["head"].node_ids == ("b0", "b1")
    assert world.live("later")[0].node_id[0] == "a"


def test_a_new_leader_keeps_the_same_reservation():
    world = with_a_head()
    run(world, batch("later"))
    world.scheduler = Scheduler(world.state)
    world.blocked_evals = BlockedEvals(world.state, world.scheduler)
    assert finish(world) == []
    assert finish(world, "blocker") == ["head"]


def plain_schedule(jobs, processors):
    """EASY backfill in the order of due time, on a pool of processors."""
    free, busy, waiting, starts, coming = processors, [], [], {}, list(jobs)
    while coming or waiting:
        now = min([each[0] for each in busy] + [each["at"] for each in coming[:1]])
        free += sum(width for end, width, _ in busy if end <= now)
        busy = [each for each in busy if each[0] > now]
        while coming and coming[0]["at"] <= now:
            waiting.append(coming.pop(0))
        shadow, spare = None, 0
        for job in sorted(waiting, key=lambda each: (each["at"] + each["limit"], each["at"])):
            is_late = shadow is not None and now + job["limit"] > shadow
            if job["width"] <= free and not (is_late and job["width"] > spare):
                spare -= job["width"] if is_late else 0
                free -= job["width"]
                busy.append((now + job["run"], job["width"], now + job["limit"]))
                starts[job["id"]] = now
                waiting.remove(job)
            elif shadow is None:
                free_at = {t: free + sum(w for _, w, end in busy if end <= t) for *_, t in busy}
                shadow = min(t for t, room in free_at.items() if room >= job["width"])
                spare = free_at[shadow] - job["width"]
    return starts


@pytest.mark.parametrize("seed", range(6))
def test_gangs_start_exactly_when_a_plain_backfill_scheduler_starts_them(seed):
    rng, jobs = random.Random(seed), []
    for number, at in enumerate(sorted(rng.sample(range(0, 3_000_000, 1000), 60))):
        limit = rng.randrange(1, 1000) * 1000 + number
        run_time = rng.randrange(limit // 1000) * 1000 + number + 1
        job = {"id": f"j{number}", "at": at, "limit": limit + 1, "run": run_time}
        jobs.append(job | {"width": rng.choice((1, 1, 2, 3, 5, 8))})
    world, starts, ends = cluster(8), {}, {}
    origin, coming, by_id = world.now, list(jobs), {each["id"]: each for each in jobs}
    millisecond = SECOND // 1000
    while coming or len(starts) < len(jobs):
        now = min([*ends.values(), *(each["at"] for each in coming[:1])])
        world.now = origin + now * millisecond
        for id in [id for id, end in ends.items() if end == now]:
            for each in world.live(id):
                succeed(world, each, settle=False)
            del ends[id]
        if coming and coming[0]["at"] == now:
            job = coming.pop(0)
            world.submit(batch(job["id"], 4, job["limit"] / 1000, job["width"], gang=True))
        world.settle()
        for id in running(world) - starts.keys():
            starts[id], ends[id] = now, now + by_id[id]["run"]
    assert starts == plain_schedule(jobs, 8)
    assert sum(starts[each["id"]] > each["at"] for each in jobs) > 20
