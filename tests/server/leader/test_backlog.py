"""A backlog on real servers. Log entries and the order of placements are judged, never time."""

import asyncio

from steppe_model.api.explanations import EXPLAIN, ExplainRequest
from steppe_scheduler.admission import turns
from steppe_scheduler.scheduler import Scheduler
from tests.scheduler.building import sized
from tests.server.leader.test_leader import depose, leader_of, live, pause, report
from tests.support.servers import running_server, running_servers
from tests.support.waiting import eventually

JOBS = 40


def statuses(server):
    return {each.status for each in server.state.evals.values()}


async def with_backlog(server):
    """One node that the first job fills."""
    await server.add_node()
    for number in range(JOBS + 1):
        await server.submit(sized(f"j{number}", 3900, type="batch"))
    await eventually(lambda: "pending" not in statuses(server), "the jobs to block")


async def after_a_small_job(server, name):
    """It goes after every older evaluation that is due."""
    await server.submit(sized(name, 10, priority=1))
    await eventually(lambda: live(server, name), name)


def rewritten(server, since):
    evals = server.state.evals.values()
    return [each.job_id for each in evals if each.create_index <= since < each.modify_index]


async def test_a_task_that_ends_runs_the_scheduler_once_for_the_oldest_job(tmp_path, monkeypatch):
    plan, runs = Scheduler.plan, []

    def counting(self, evaluation, now, seed):
        runs.append(evaluation.job_id)
        return plan(self, evaluation, now, seed)

    monkeypatch.setattr(Scheduler, "plan", counting)
    async with running_server(tmp_path, workers=4) as server:
        await with_backlog(server)
        runs.clear()
        before = server.state.index
        await report(server, live(server, "j0")[0], "complete")
        await after_a_small_job(server, "small")
        assert runs == ["j1", "small"]
        assert rewritten(server, before) == ["j1"]


async def test_a_new_leader_rewrites_no_blocked_evaluation(tmp_path):
    async with running_servers(tmp_path, 3) as servers:
        await with_backlog(await leader_of(servers))
        before = max(each.state.index for each in servers)
        survivor = await depose(servers)
        await after_a_small_job(survivor, "small")
        assert rewritten(survivor, before) == []


async def test_a_backlog_that_finds_room_lets_younger_work_in_between(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "MAX_PASSED_OVER", 5)
    async with running_server(tmp_path, workers=1) as server:
        await with_backlog(server)
        await pause(server, True)
        await asyncio.gather(*(server.add_node(f"n{number}") for number in range(JOBS)))
        await server.submit(sized("web", 10, type="batch"))
        blocked = await server.remote.call(EXPLAIN, ExplainRequest("j7"))
        pending = await server.remote.call(EXPLAIN, ExplainRequest("web"))
        assert "waits for its turn" in blocked.notes[0]
        assert "for the scheduler" in pending.notes[0]
        assert "paused" in pending.notes[1]

        await pause(server, False)
        await eventually(lambda: statuses(server) == {"complete"}, "every job")
        order = [each.job_id for each in server.state.allocs.values()]
        assert order.index("web") == 6
        assert [each for each in order if each != "web"] == [f"j{n}" for n in range(JOBS + 1)]
