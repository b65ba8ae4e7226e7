"""How long the `steppe` command takes to answer."""

import os
import statistics
import subprocess
import sys
import time

from bench.cluster import SimNode
from bench.growth.servers import job, started
from bench.target import STEPPE


async def command() -> dict[str, float]:
    """`steppe job status`, against starting Python and importing grpc and click."""
    async with started() as bench:
        await bench.servers.add_nodes([SimNode.numbered(0)])
        await bench.place(job("web", 3))
        environment = os.environ | {"STEPPE_ADDR": bench.servers.addresses[0]}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def timed(*words) -> float:
            start = time.perf_counter()
            subprocess.run(words, check=True, capture_output=True, env=environment)
            return time.perf_counter() - start

        commands = {
            "floor_s": (sys.executable, "-c", "import grpc, click"),
            "wall_s": (STEPPE, "job", "status"),
        }
        # They take turns, so that a drift in the machine's speed hits them alike.
        rounds = [{name: timed(*words) for name, words in commands.items()} for _ in range(11)]
        return {name: statistics.median(each[name] for each in rounds) for name in commands}
