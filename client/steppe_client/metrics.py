"""The figures of a node's tasks and checks, read afresh for each scrape."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator, Sequence, Set
from weakref import WeakKeyDictionary

from steppe_client.allocations.allocation import AllocationHandle
from steppe_client.allocations.executor import Executor
from steppe_client.allocations.node_context import NodeContext
from steppe_client.allocations.task import TaskHandle
from steppe_client.calls.measuring import READS_AT_ONCE, read_usage
from steppe_client.calls.usage import core_mhz
from steppe_client.drivers.interface import Run, Usage
from steppe_model.metrics import Metric, Sample
from steppe_model.spec.task import NO_MEMORY_CAP

ALL_READS_TIMEOUT_S = 5.0  # Prometheus waits 10 s for a scrape
MAX_LABEL_CHARACTERS = 256
_MB = 1 << 20

RUNNING = Metric("task_running", "gauge", "1 while the task runs.")
RESTARTS = Metric("task_restarts", "counter", "Restarts in place, planned ones too.")
FAILURES = Metric("task_failures", "counter", "Runs and starts that failed.")
OOM_KILLS = Metric("task_oom_kills", "counter", "Runs that ended for lack of memory.")
CPU = Metric("task_cpu_seconds", "counter", "CPU time of the present run.")
CPU_RESERVED = Metric("task_cpu_reserved_cores", "gauge", "Its cpu, in cores of its node.")
MEMORY = Metric("task_memory_bytes", "gauge", "Memory in use.")
MEMORY_RESERVED = Metric("task_memory_reserved_bytes", "gauge", "Its memory setting.")
MEMORY_LIMIT = Metric("task_memory_limit_bytes", "gauge", "The most memory that it may use.")
CHECK_PASSING = Metric("check_passing", "gauge", "1 if the latest result passed, 0 if it failed.")


class TaskMetrics:
    def __init__(self, node: NodeContext, allocations: Executor) -> None:
        self._node = node
        self._allocations = allocations
        # By run: its latest reading of CPU time, and the sum of the rises until then.
        self._cpu_seconds: WeakKeyDictionary[Run, tuple[float, float]] = WeakKeyDictionary()

    def namespaces(self) -> Set[str]:
        return {each.record.alloc.namespace for each in self._shown()}

    async def samples(self, namespaces: Set[str]) -> AsyncGenerator[Sample, None]:
        shown = [each for each in self._shown() if each.record.alloc.namespace in namespaces]
        used = await self._measure([task for each in shown for task in each.tasks.values()])
        for alloc in shown:
            for task in alloc.tasks.values():
                labels = _labels(alloc, task.name)
                for metric, value in self._figures(alloc, task, used.get(task)):
                    yield Sample(metric, labels, value)
            for sample in _check_samples(alloc):
                yield sample
            await asyncio.sleep(0)

    def _shown(self) -> list[AllocationHandle]:
        """One that has ended stays for its failures, which a scrape may not have seen yet."""
        shown = [
            alloc
            for alloc in self._allocations.uncollected()
            if not alloc.record.finished_at
            or any(each.failures or each.oom_kills for each in alloc.state.states.values())
        ]
        return sorted(shown, key=lambda alloc: bool(alloc.record.finished_at))

    def _figures(
        self, alloc: AllocationHandle, task: TaskHandle, usage: Usage | None
    ) -> Iterator[tuple[Metric, float]]:
        state = task.record.state
        yield RESTARTS, state.restarts
        yield FAILURES, state.failures
        yield OOM_KILLS, state.oom_kills
        if alloc.record.finished_at:
            return
        yield RUNNING, state.state == "running"
        if usage:
            yield CPU, usage.cpu_seconds
            yield MEMORY, usage.memory_bytes
        grant = alloc.record.alloc.grant.tasks.get(task.name)
        if grant and state.state != "dead":
            yield CPU_RESERVED, len(grant.cores) or grant.cpu / core_mhz(self._node.facts)
            yield MEMORY_RESERVED, grant.memory_mb * _MB
            if grant.memory_max_mb != NO_MEMORY_CAP:
                granted = max(grant.memory_max_mb, grant.memory_mb) * _MB
                yield MEMORY_LIMIT, (usage and usage.memory_limit_bytes) or granted

    async def _measure(self, tasks: Sequence[TaskHandle]) -> dict[TaskHandle, Usage]:
        """It leaves out what it cannot measure, since a zero would pass for an idle task."""
        found: dict[TaskHandle, Usage] = {}
        turns = asyncio.Semaphore(READS_AT_ONCE)

        async def read(task: TaskHandle, run: Run) -> None:
            if reading := await read_usage(run, turns):
                usage = reading.usage
                found[task] = usage._replace(cpu_seconds=self._rising(run, usage.cpu_seconds))

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ALL_READS_TIMEOUT_S):
                await asyncio.gather(*(read(task, task.run) for task in tasks if task.run))
        return found

    def _rising(self, run: Run, cpu_seconds: float) -> float:
        """A daemon that exits takes its time along, and Prometheus reads any fall as a reset."""
        latest, total = self._cpu_seconds.get(run, (0.0, 0.0))
        total += max(cpu_seconds - latest, 0)
        self._cpu_seconds[run] = cpu_seconds, total
        return total


def _labels(alloc: AllocationHandle, task: str) -> dict[str, str]:
    placed = alloc.record.alloc
    return {
        "namespace": placed.namespace,
        "job_id": placed.job_id,
        "group": placed.group,
        "task": task,
        "alloc_id": placed.id,
    }


def _check_samples(alloc: AllocationHandle) -> Iterator[Sample]:
    """Checks that share a name make one series, which passes if they all do."""
    passing: dict[tuple[str, str, str], bool] = {}
    for result in alloc.services.results:
        if result.status != "pending" and not alloc.state.is_leaving:
            names = result.service[:MAX_LABEL_CHARACTERS], result.name[:MAX_LABEL_CHARACTERS]
            key = result.task, *names
            passing[key] = passing.get(key, True) and result.status == "success"
    for (task, service, check), passes in passing.items():
        labels = _labels(alloc, task) | {"service": service, "check": check}
        yield Sample(CHECK_PASSING, labels, passes)
