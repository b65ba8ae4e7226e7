"""Measure the memory that it takes to look after running tasks.

    python -m bench.supervision [--tasks 200]

The cost is the growth, from an idle dev agent, of every process but the tasks themselves: the agent
with its server, and all helpers. RSS counts shared pages in each process; PSS divides them up.
"""

import argparse
from functools import partial

import psutil

from bench.cluster import MIB, BenchError
from bench.dev_agent import DevAgent, ShellJob, add_options, compare


def is_task(process: psutil.Process) -> bool:
    return process.name() == "sleep"


def footprint(agent: DevAgent) -> tuple[float, float]:
    memory = [process.memory_full_info() for process in agent.family() if not is_task(process)]
    return sum(each.rss for each in memory) / MIB, sum(each.pss for each in memory) / MIB


async def measure(name: str, agent: DevAgent, tasks: int) -> None:
    job = ShellJob("sleepers", tasks, type="batch", script="echo up; exec sleep 3600")
    await agent.wait_quiet()
    idle_rss, idle_pss = footprint(agent)
    await agent.api.submit(job)
    await agent.wait_for(job, "Running")
    await agent.wait_quiet()
    family = agent.family()
    if (found := sum(map(is_task, family))) != tasks:
        raise BenchError(f"{found} of {tasks} tasks are running")
    rss, pss = footprint(agent)
    print(
        f"{name}: {tasks} tasks, {len(family) - tasks - 1} helper processes; a task costs"
        f" {(rss - idle_rss) / tasks:.2f} MiB RSS, {(pss - idle_pss) / tasks:.2f} MiB PSS"
        f" (RSS {idle_rss:.0f} MiB idle, {rss:.0f} MiB loaded)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200)
    add_options(parser)
    args = parser.parse_args()
    compare(args.nomad, partial(measure, tasks=args.tasks), args.timeout)


if __name__ == "__main__":
    main()
