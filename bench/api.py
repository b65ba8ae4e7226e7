"""The HTTP API, as the workloads use it."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from bench.cluster import BenchError


@dataclass(frozen=True)
class Job:
    """One group with one task; everything else is left at the server's defaults."""

    id: str
    count: int = 1
    cpu_mhz: int = 500
    memory_mb: int = 512
    type: str = "service"
    spread_over: tuple[str, ...] = ()

    def payload(self) -> dict[str, Any]:
        task = {
            "Name": "main",
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sleep", "args": ["3600"]},
            "Resources": {"CPU": self.cpu_mhz, "MemoryMB": self.memory_mb},
        }
        group = {
            "Name": "group",
            "Count": self.count,
            "Spreads": [{"Attribute": name, "Weight": 50} for name in self.spread_over],
            "Tasks": [task],
        }
        linux = {"LTarget": "${attr.kernel.name}", "Operand": "=", "RTarget": "linux"}
        return {
            "Job": {
                "ID": self.id,
                "Type": self.type,
                "Datacenters": ["*"],
                "Constraints": [linux],
                "TaskGroups": [group],
            }
        }


def placed(summary: dict[str, Any]) -> int:
    return sum(group["Starting"] + group["Running"] for group in summary["Summary"].values())


class Api:
    """A client for one server."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url

    async def _request(self, method: str, path: str, **options: Any) -> tuple[Any, int]:
        # Compression would charge the server for work that loopback does not need.
        headers = {"Accept-Encoding": "identity"}
        url = self._url + path
        async with self._session.request(method, url, headers=headers, **options) as reply:
            body = await reply.read()
            if reply.status != 200:
                raise BenchError(f"{method} {path}: {reply.status} {body[:300]!r}")
            return json.loads(body), int(reply.headers.get("X-Nomad-Index", 0))

    async def get(self, path: str, **params: str | int) -> Any:
        return (await self._request("GET", path, params=params))[0]

    async def watch(self, path: str, done: Callable[[Any], bool], **params: str | int) -> Any:
        """Repeat a blocking query until `done` accepts its answer."""
        index = 0
        while True:
            query = {**params, "index": index, "wait": "5s"}
            body, index = await self._request("GET", path, params=query)
            if done(body):
                return body

    async def submit(self, job: Job) -> str:
        """Register a job and return the id of its evaluation."""
        body, _ = await self._request("PUT", "/v1/jobs", json=job.payload())
        return str(body["EvalID"])

    async def submit_all(self, jobs: Iterable[Job], submitters: int) -> None:
        queue = iter(jobs)

        async def submitter() -> None:
            for job in queue:
                await self.submit(job)

        await asyncio.gather(*(submitter() for _ in range(submitters)))

    async def wait_placed(self, wanted: dict[str, int]) -> None:
        """Return once each job has its wanted number of committed allocations.

        Blocks on the newest unfinished job and only then lists the rest, so that
        waiting costs the server a handful of requests however many jobs there are.
        """
        waiting = dict(wanted)
        while waiting:
            await self._wait_job(*waiting.popitem())
            if waiting:
                for stub in await self.get("/v1/jobs"):
                    if placed(stub["JobSummary"]) >= waiting.get(stub["ID"], math.inf):
                        del waiting[stub["ID"]]

    async def _wait_job(self, job_id: str, count: int) -> None:
        await self.watch(f"/v1/job/{job_id}/summary", lambda summary: placed(summary) >= count)


async def first_write(apis: Sequence[Api], job: Job) -> None:
    """Offer `job` every 20 ms until some server accepts it.

    Attempts overlap, so a server that holds a request while it has no leader does
    not add its own retry delay to the figure.
    """
    accepted = asyncio.Event()

    async def attempt(api: Api) -> None:
        with contextlib.suppress(BenchError, aiohttp.ClientError):
            await api.submit(job)
            accepted.set()

    attempts: list[asyncio.Task[None]] = []
    turns = itertools.cycle(apis)
    try:
        while not accepted.is_set():
            attempts.append(asyncio.create_task(attempt(next(turns))))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(accepted.wait(), 0.02)
    finally:
        for task in attempts:
            task.cancel()
