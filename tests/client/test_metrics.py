"""Reading what tasks use, from drivers that answer badly."""

import asyncio
from types import SimpleNamespace

from steppe_client import metrics
from steppe_client.drivers.interface import Usage
from steppe_model.errors import UnavailableError


class Task:
    """It is its own run, which gives each of the answers in turn. None never comes."""

    def __init__(self, *answers):
        self.run, self._answers = self, iter(answers)

    async def usage(self):
        answer = next(self._answers) or await asyncio.Future()
        if isinstance(answer, Exception):
            raise answer
        return answer


def reader():
    return metrics.TaskMetrics(SimpleNamespace(), SimpleNamespace())


async def test_cpu_time_never_falls_within_a_run():
    task, source = Task(*(Usage(seconds, 1) for seconds in (10, 4, 6))), reader()
    assert [(await source._measure([task]))[task].cpu_seconds for _ in range(3)] == [10, 10, 12]


async def test_what_cannot_be_measured_is_left_out(monkeypatch):
    monkeypatch.setattr(metrics, "ALL_READS_TIMEOUT_S", 0.05)
    well = Task(Usage(1, 1))
    others = [Task(None), Task(Usage()), Task(UnavailableError("no engine"))]
    assert await reader()._measure([*others, well]) == {well: Usage(1, 1)}
