"""Time real processes on one dev agent.

    python -m bench.real_tasks [--starts 20] [--tasks 500]

Start: from submitting a job to the first instruction of its task, by the task's own clock reading.
Burst: from submitting one job of many short tasks until the servers have them all as complete.
"""

import argparse
import asyncio
import statistics
import time
from pathlib import Path

from bench.cluster import BenchError
from bench.dev_agent import DevAgent, ShellJob, add_nomad_option, dev_agent, products
from bench.measuring import Meter

TIMEOUT_S = 900


async def start_ms(agent: DevAgent, number: int) -> float:
    stamp = agent.folder / f"started{number}"
    job = ShellJob(f"start{number}", type="batch", script=f"date +%s%N > {stamp}")
    await Meter([agent.process.pid]).wait_quiet()
    submitted = time.time_ns()
    await agent.api.submit(job)
    await agent.wait_for(job, "Complete")
    return (int(stamp.read_text()) - submitted) / 1e6


async def burst_s(agent: DevAgent, tasks: int) -> float:
    ran = agent.folder / "ran"
    job = ShellJob("burst", tasks, type="batch", script=f"echo $NOMAD_ALLOC_INDEX >> {ran}")
    await Meter([agent.process.pid]).wait_quiet()
    submitted = time.perf_counter()
    await agent.api.submit(job)
    await agent.wait_for(job, "Complete")
    elapsed = time.perf_counter() - submitted
    if sorted(map(int, ran.read_text().split())) != list(range(tasks)):
        raise BenchError("the tasks did not each run exactly once")
    return elapsed


async def measure(name: str, nomad_config: Path | None, starts: int, tasks: int) -> None:
    async with dev_agent(nomad_config) as agent, asyncio.timeout(TIMEOUT_S):
        waits = [await start_ms(agent, number) for number in range(starts)]
        print(f"{name}: start {statistics.median(waits):.0f} ms median, {max(waits):.0f} ms worst")
        print(f"{name}: {tasks} short tasks in {await burst_s(agent, tasks):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--tasks", type=int, default=500)
    add_nomad_option(parser)
    args = parser.parse_args()
    for name, nomad_config in products(args.nomad).items():
        asyncio.run(measure(name, nomad_config, args.starts, args.tasks))


if __name__ == "__main__":
    main()
