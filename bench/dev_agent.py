"""A dev agent of Steppe or Nomad that runs real tasks, driven through the HTTP API."""

import argparse
import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from bench.api import Api, Job
from bench.cluster import LOOPBACK, BenchError, free_ports
from bench.measuring import Meter
from bench.nomad_target import nomad_binary
from bench.target import STEPPE

START_TIMEOUT_S = STOP_TIMEOUT_S = 120
MOST_MEMORY_PERCENT = 80  # of the machine's; Nomad starts two helper processes for each task
NOMAD_HTTP_PORT = 4646  # free, since Nomad runs only in a network namespace of its own


@dataclass(frozen=True)
class ShellJob(Job):
    script: str = ""
    cpu_mhz: int = 5
    memory_mb: int = 16

    def payload(self) -> dict[str, Any]:
        body = super().payload()
        (group,) = body["Job"]["TaskGroups"]
        group["EphemeralDisk"] = {"SizeMB": 10}
        group["Tasks"][0]["LogConfig"] = {"MaxFiles": 1, "MaxFileSizeMB": 1}
        group["Tasks"][0]["Config"] = {"command": "/bin/sh", "args": ["-c", self.script]}
        return body


@dataclass(frozen=True)
class DevAgent:
    api: Api
    process: psutil.Process
    folder: Path
    timeout_s: float  # for each job

    def family(self) -> list[psutil.Process]:
        """The agent, its helpers and its tasks. Steppe's supervisor is no child of its agent."""
        roots = [self.process]
        for pid_file in self.folder.glob("data/*/state/supervisor/pid"):
            with contextlib.suppress(psutil.NoSuchProcess):
                roots.append(psutil.Process(int(pid_file.read_text())))
        return [each for root in roots for each in (root, *root.children(recursive=True))]

    def kill(self) -> None:
        """With all that it started. An overwhelmed agent would take minutes to stop them."""
        self.process.suspend()
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    async def wait_quiet(self) -> None:
        await Meter([self.process.pid]).wait_quiet()

    async def wait_for(self, job: Job, status: str) -> None:
        count, deadline = 0, time.monotonic() + self.timeout_s

        def reached(summary: dict[str, Any]) -> bool:
            nonlocal count
            group = summary["Summary"]["group"]
            if group["Failed"]:
                raise BenchError(f"{group['Failed']} allocations of {job.id} failed")
            count = int(group[status])
            return count == job.count

        watching = asyncio.create_task(self.api.watch(f"/v1/job/{job.id}/summary", reached))
        try:
            while not (await asyncio.wait([watching], timeout=0.2))[0]:
                progress = f"{count} of {job.count} {status.lower()}"
                if time.monotonic() > deadline:
                    raise BenchError(f"{progress} after {self.timeout_s:g} s")
                if psutil.virtual_memory().percent > MOST_MEMORY_PERCENT:
                    raise BenchError(f"{progress} with {MOST_MEMORY_PERCENT}% of the memory used")
            watching.result()
        finally:
            watching.cancel()


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each job")
    add_nomad_option(parser)


def add_nomad_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nomad",
        type=Path,
        metavar="CONFIG",
        help="also measure Nomad, with an agent file that enables raw_exec and keeps it on"
        " loopback; run under tests/support/loopback-only",
    )


def compare(
    nomad_config: Path | None, measure: Callable[[str, DevAgent], Awaitable[None]], timeout_s: float
) -> None:
    """Measure each product on an agent of its own. Exits 1 unless all finished."""

    async def finishes(name: str, config: Path | None) -> bool:
        try:
            async with dev_agent(config, timeout_s) as agent:
                await measure(name, agent)
        except BenchError as error:
            print(f"{name}: unfinished: {error}")
            return False
        return True

    finished = [asyncio.run(finishes(*product)) for product in products(nomad_config).items()]
    sys.exit(not all(finished))


def products(nomad_config: Path | None) -> dict[str, Path | None]:
    if nomad_config is None:
        return {"steppe": None}
    require_only_loopback("Nomad")
    return {"steppe": None, "nomad": nomad_config}


def require_only_loopback(program: str) -> None:
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        raise SystemExit(
            f"{program} may use the network: run this under tests/support/loopback-only"
        )


@contextlib.asynccontextmanager
async def dev_agent(nomad_config: Path | None, timeout_s: float) -> AsyncIterator[DevAgent]:
    with tempfile.TemporaryDirectory(prefix="steppe-bench-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        command: list[str | Path]
        if nomad_config:
            http = NOMAD_HTTP_PORT
            command = [nomad_binary(), "agent", "-dev", "-config", nomad_config]
            command.append("-log-level=INFO")  # as Steppe's; -dev would log more
        else:
            http, rpc = free_ports(2)
            config = folder / "agent.hcl"
            config.write_text(
                f"ports {{\n http = {http}\n rpc = {rpc}\n}}\nclient {{ cpu_total_compute = 4000 }}"
            )
            command = [STEPPE, "agent", "-dev", "-config", config, "-data-dir", folder / "data"]
        with (folder / "log").open("wb") as log:
            env = {"PATH": os.environ["PATH"], "TMPDIR": name}
            process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        try:
            async with aiohttp.ClientSession() as session:
                api = Api(session, f"http://{LOOPBACK}:{http}")
                async with asyncio.timeout(START_TIMEOUT_S):
                    while not await _ready(api):
                        if process.poll() is not None:
                            raise BenchError((folder / "log").read_text()[-1000:])
                        await asyncio.sleep(0.1)
                agent = DevAgent(api, psutil.Process(process.pid), folder, timeout_s)
                try:
                    yield agent
                except BaseException:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        agent.kill()
                    raise
        finally:
            process.terminate()
            process.wait(STOP_TIMEOUT_S)


async def _ready(api: Api) -> bool:
    with contextlib.suppress(aiohttp.ClientError, BenchError):
        return any(node["Status"] == "ready" for node in await api.get("/v1/nodes"))
    return False
