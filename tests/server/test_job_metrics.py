"""The leader's metrics of groups, and the limits of a scrape."""

import asyncio

from steppe_server.http import workload_metrics
from steppe_server.job_metrics import JobMetrics
from tests.server.http.conftest import serving
from tests.support.metrics import values
from tests.support.records import make_job
from tests.support.servers import running_server, running_servers
from tests.support.waiting import eventually


async def scrape(running):
    async with serving(running.api, metric_sources=(JobMetrics(running.api),)) as http:
        return (await http.send("GET", "/v1/metrics")).text


async def test_only_the_leader_gives_them_and_only_of_services(tmp_path):
    async with running_servers(tmp_path, 2) as servers:
        await servers[0].add_node("a")
        await servers[0].add_node("b")
        for job in (make_job(count=3), make_job("logs", "system"), make_job("once", "batch")):
            await servers[0].submit(job)
        await eventually(lambda: all(len(it.state.allocs) == 6 for it in servers), "placements")
        text = "".join([await scrape(each) for each in servers])
    assert values(text, "group_desired_allocations", job_id="web") == [3]
    assert values(text, "group_desired_allocations", job_id="logs") == [2]
    assert values(text, "group_running_allocations") == [0, 0]


async def test_series_past_the_limit_are_left_out_and_that_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(workload_metrics, "MAX_SERIES", 8)
    async with running_server(tmp_path) as running:
        await eventually(lambda: running.api.leadership, "a leader")
        for name, truncated in (("a", 0), ("b", 0), ("c", 1)):
            await running.submit(make_job(name))
            text = await scrape(running)
            assert values(text, "metrics_truncated") == [truncated]
    assert len(values(text, "group_desired_allocations")) == 2


async def test_scrapes_past_the_limit_are_refused(tmp_path):
    release = asyncio.Event()

    class Slow(JobMetrics):
        waiting = 0

        async def samples(self, namespaces):
            self.waiting += 1
            await release.wait()
            async for sample in super().samples(namespaces):
                yield sample

    async with running_server(tmp_path) as running:
        slow, most = Slow(running.api), workload_metrics.MAX_SCRAPES
        async with serving(running.api, metric_sources=(slow,)) as http:
            held = asyncio.gather(*(http.send("GET", "/v1/metrics") for _ in range(most)))
            await eventually(lambda: slow.waiting == most, "the scrapes")
            assert (await http.send("GET", "/v1/metrics")).status == 429
            release.set()
            assert {each.status for each in await held} == {200}
            assert (await http.send("GET", "/v1/metrics")).status == 200
