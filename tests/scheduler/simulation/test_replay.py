"""Replays of made-up logs, against schedules worked out by hand and rules that any must keep."""

from collections import Counter, defaultdict
from itertools import pairwise
from random import Random

import pytest
from msgspec.structs import replace

from steppe_model.base import SECOND
from steppe_model.errors import InvalidError, OverloadedError
from steppe_model.validation import submission_problems
from steppe_model.validation.limits import MAX_GANG
from steppe_scheduler.simulation import replay
from steppe_scheduler.simulation.figures import Figures, Tally
from steppe_scheduler.simulation.replay import YEAR, Replay, job_of
from steppe_scheduler.simulation.workload import Log, LoggedJob, Machine, runnable


def job(submitted, run_time, processors, limit=0, user=None):
    return LoggedJob(submitted * SECOND, run_time * SECOND, processors, limit * SECOND, user=user)


def runs_of(jobs, machine, per=None):
    """In the order of the jobs."""
    ended = list(Replay(jobs, machine, per).runs())
    assert sorted(id(run.job) for run in ended) == sorted(map(id, jobs))
    by_job = {id(run.job): run for run in ended}
    return [by_job[id(each)] for each in jobs]


def schedule(jobs, processors, per_node=1, per=None):
    runs = runs_of(jobs, Machine(processors, per_node), per)
    return [(run.started / SECOND, run.ended / SECOND) for run in runs]


def busy_log(seed, count=60):
    rng, now, jobs = Random(seed), 0, []
    for _ in range(count):
        now += rng.choice([0, 0, 5, 400, 9000])
        run_time = rng.choice([0, 3, 400, 5000, 40_000])
        limit = rng.choice([0, 400, run_time + 1, 3 * run_time + 60, 3 * run_time + 60])
        jobs.append(job(now, run_time, rng.choice([1, 1, 2, 3, 5, 8]), limit, rng.randrange(3)))
    return jobs


def test_a_job_waits_until_all_its_processors_are_free():
    jobs = [job(50, 100, 3, 100), job(50, 30, 1, 100), job(60, 10, 2, 100)]
    assert schedule(jobs, 4) == [(50, 150), (50, 80), (150, 160)]


def test_equal_jobs_start_in_the_order_of_the_log():
    jobs = [job(0, 10, 2, 60) for _ in range(12)]
    assert schedule(jobs, 3) == [(start, start + 10) for start in range(0, 120, 10)]


def test_a_job_ends_at_its_limit_and_one_with_none_runs_its_time():
    assert schedule([job(0, 500, 1, 100), job(1, 500, 1)], 1) == [(0, 100), (100, 600)]


def test_a_job_of_no_length_still_waits_for_its_processors():
    jobs = [job(0, 10, 2, 60), job(1, 0, 2, 60), job(2, 5, 2, 60)]
    assert schedule(jobs, 2) == [(0, 10), (10, 10), (10, 15)]


def test_backfill_goes_by_the_limit_and_not_by_the_run_time():
    running, head = job(0, 100, 3, 100), job(10, 50, 4, 60)
    would_have_fitted, ends_in_time = job(20, 5, 1, 200), job(30, 40, 1, 70)
    found = schedule([running, head, would_have_fitted, ends_in_time], 4)
    assert found == [(0, 100), (100, 150), (150, 155), (30, 70)]


def test_the_queue_is_asked_again_when_only_time_has_passed():
    endless, head, short = job(0, 10_000, 1), job(1, 10, 2, 60), job(2, 10, 1, 100)
    _, (head_start, _), (short_start, _) = schedule([endless, head, short], 2)
    assert 2 < short_start < head_start == 10_000


def test_a_second_user_has_a_fair_share_only_in_a_namespace_of_its_own():
    jobs = [*(job(0, 100, 1, 100, user=1) for _ in range(5)), job(50, 100, 1, 100, user=2)]
    assert schedule(jobs, 1)[-1] == (500, 600)
    assert schedule(jobs, 1, per="user")[-1][0] <= 200


def test_a_job_takes_whole_nodes():
    jobs = [job(0, 10, 5, 60), job(1, 10, 1, 60)]
    assert schedule(jobs, 8) == [(0, 10), (1, 11)]
    assert schedule(jobs, 8, per_node=4) == [(0, 10), (10, 20)]


@pytest.mark.parametrize("seed", range(4))
def test_no_processor_is_booked_twice_and_each_job_runs_once_for_its_time(seed):
    runs = runs_of(busy_log(seed), Machine(8), "user" if seed % 2 else None)
    bookings = defaultdict(list)
    for run in runs:
        assert run.started >= run.job.submitted
        assert run.ended - run.started == min(run.job.run_time, run.job.limit or YEAR)
        assert len(set(run.node_ids)) == run.job.processors
        for node_id in run.node_ids:
            bookings[node_id].append((run.started, run.ended))
    assert len(bookings) == 8
    for spans in bookings.values():
        assert all(first[1] <= second[0] for first, second in pairwise(sorted(spans)))
    assert any(run.started > run.job.submitted for run in runs)


@pytest.mark.parametrize("seed", range(4))
def test_no_decision_depends_on_a_run_time_before_its_job_has_ended(seed):
    jobs, rng = busy_log(seed), Random(seed)
    runs = runs_of(jobs, Machine(8))
    moment = sorted(run.started for run in runs)[len(runs) // 2]

    def changed(run):
        if run.ended <= moment:
            return run.job
        so_far = max(moment - run.started, 0)
        return replace(run.job, run_time=so_far + rng.choice([1, 700, 90_000]) * SECOND)

    def decisions(found):
        return [(run.started, run.node_ids) if run.started <= moment else None for run in found]

    others = runs_of(list(map(changed, runs)), Machine(8))
    assert decisions(others) == decisions(runs)
    assert [run.started for run in others] != [run.started for run in runs]


def test_ended_jobs_are_collected_and_that_changes_no_start(monkeypatch):
    jobs = busy_log(0)
    kept = [run.started for run in runs_of(jobs, Machine(8), "user")]
    monkeypatch.setattr(replay, "COLLECT_AFTER", 10)
    assert [run.started for run in runs_of(jobs, Machine(8), "user")] == kept

    long = Replay([job(10 * number, 15, 2, 60) for number in range(100)], Machine(4))
    names = ("jobs", "versions", "summaries", "evals", "allocs")
    assert max(len(long.state.tables[name]) for _ in long.runs() for name in names) <= 16


def test_users_share_one_namespace_unless_asked():
    jobs = [replace(job(0, 1, 1, user=7), group=2), job(0, 1, 1)]
    for per, names in [(None, []), ("user", ["user-7"]), ("group", ["group-2"])]:
        replayed = Replay(jobs, Machine(2), per)
        list(replayed.runs())
        assert {name for name, _ in replayed.state.jobs} == {"default", *names}


def test_a_server_would_accept_the_widest_and_longest_job():
    assert submission_problems(job_of("1", "user-7", MAX_GANG, replay.MAX_YEARS * YEAR)) == []


def test_a_replay_ends_before_its_clock_would_overflow():
    sixty_years = 60 * YEAR // SECOND
    with pytest.raises(OverloadedError, match="more than 100 years"):
        schedule([job(0, sixty_years, 1, sixty_years) for _ in range(2)], 1)


def test_jobs_that_are_too_wide_are_counted_and_the_rest_are_sorted():
    late, first, second = job(9, 1, MAX_GANG), job(3, 2, 1), job(3, 1, 1)
    wide = job(10, 1, MAX_GANG + 1)
    log = Log([late, first, job(0, 1, 40_001), wide, second], Counter(no_run_time=1))
    kept = runnable(log, Machine(40_000))
    assert kept.jobs == [first, second, late]
    assert kept.left_out == {"no_run_time": 1, "wider_than_machine": 1, "wider_than_gang": 1}
    assert runnable(log, Machine(40_000, 4)).jobs == [first, second, late, wide]


def test_a_machine_is_made_of_whole_nodes_and_not_too_many():
    assert Machine(163_840, 64).nodes == 2560
    with pytest.raises(InvalidError, match="-processors-per-node"):
        Machine(163_840)
    with pytest.raises(InvalidError, match="do not divide"):
        Machine(100, 8)


def test_the_figures_follow_their_definitions():
    tally = Tally(4)
    assert tally.figures() is None
    # Slowdowns: 1; (90 + 10) / 10; (28 + 2) / 10 for the short one; 0.4, which counts as 1.
    for each, wait in [(job(100, 100, 3), 0), (job(110, 10, 4), 90)]:
        tally.add(each, wait * SECOND, each.run_time)
    for each, wait in [(job(120, 2, 1), 28), (job(100, 2, 1), 2)]:
        tally.add(each, wait * SECOND, each.run_time)
    assert tally.figures() == Figures(4, 30, 15, 90, 90, 15 / 4, 344 / (4 * 110))
