"""Time real processes on one dev agent.

    python -m bench.real_tasks [--starts 20] [--tasks 500]

Start: from submitting a job to the first instruction of its task, by the task's own clock reading.
The first start is given apart, since an idle Steppe node must start its supervisor.
Burst: from submitting one job of many short tasks until the servers have them all as complete,
and the CPU time that the whole machine spent meanwhile.

Steppe's dev agent syncs its Raft log and its node's state to disk; Nomad's keeps them in memory.
"""

import argparse
import statistics
import time
from functools import partial

from bench.cluster import BenchError
from bench.dev_agent import DevAgent, ShellJob, add_options, compare
from bench.measuring import machine_busy_s


async def start_ms(agent: DevAgent, number: int) -> float:
    stamp = agent.folder / f"started{number}"
    job = ShellJob(f"start{number}", type="batch", script=f"date +%s%N > {stamp}")
    await agent.wait_quiet()
    submitted = time.time_ns()
    await agent.api.submit(job)
    await agent.wait_for(job, "Complete")
    return (int(stamp.read_text()) - submitted) / 1e6


async def burst_s(agent: DevAgent, tasks: int) -> tuple[float, float]:
    """The time that passed, and the CPU time."""
    ran = agent.folder / "ran"
    job = ShellJob("burst", tasks, type="batch", script=f"echo $NOMAD_ALLOC_INDEX >> {ran}")
    await agent.wait_quiet()
    submitted, busy = time.perf_counter(), machine_busy_s()
    await agent.api.submit(job)
    await agent.wait_for(job, "Complete")
    elapsed, cpu = time.perf_counter() - submitted, machine_busy_s() - busy
    if sorted(map(int, ran.read_text().split())) != list(range(tasks)):
        raise BenchError("the tasks did not each run exactly once")
    return elapsed, cpu


async def measure(name: str, agent: DevAgent, starts: int, tasks: int) -> None:
    first, *waits = [await start_ms(agent, number) for number in range(starts + 1)]
    print(
        f"{name}: start {statistics.median(waits):.0f} ms median, {max(waits):.0f} ms worst;"
        f" the first {first:.0f} ms",
        flush=True,
    )
    elapsed, cpu = await burst_s(agent, tasks)
    print(f"{name}: {tasks} short tasks in {elapsed:.1f} s, with {cpu:.1f} s of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--tasks", type=int, default=500)
    add_options(parser)
    args = parser.parse_args()
    compare(args.nomad, partial(measure, starts=args.starts, tasks=args.tasks), args.timeout)


if __name__ == "__main__":
    main()
