"""The metrics of jobs and tasks, for the namespaces that the caller may read."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import aclosing

from prometheus_client import generate_latest, metrics_core
from prometheus_client.registry import Collector

from steppe_model.errors import OverloadedError
from steppe_model.metrics import Metric, MetricSource, Sample
from steppe_server.http.call import Call
from steppe_server.http.rights import may_read_jobs

MAX_SERIES = 50_000  # of one source
MAX_SCRAPES = 8

HIDDEN = Metric("metrics_hidden_namespaces", "gauge", "Those that the token may not read.")
TRUNCATED = Metric("metrics_truncated", "gauge", "1 if series were left out for their number.")

_scrapes = threading.BoundedSemaphore(MAX_SCRAPES)


async def workload_metrics(call: Call, acl_enabled: bool) -> str:
    if not _scrapes.acquire(blocking=False):
        raise OverloadedError(f"The agent is already serving {MAX_SCRAPES} scrapes.")
    try:
        sources = call.agent.metric_sources
        present = {name for source in sources for name in source.namespaces()}
        shown = {name for name in present if not acl_enabled or await may_read_jobs(call, name)}
        found = [await _first_samples(source, shown) for source in sources]
        samples = [
            Sample(HIDDEN, {}, len(present - shown)),
            Sample(TRUNCATED, {}, any(len(each) > MAX_SERIES for each in found)),
        ]
        for each in found:
            samples += each[:MAX_SERIES]
        return (await asyncio.to_thread(generate_latest, _Families(samples))).decode()
    finally:
        _scrapes.release()


async def _first_samples(source: MetricSource, namespaces: set[str]) -> list[Sample]:
    """Up to one past the limit."""
    found = []
    async with aclosing(source.samples(namespaces)) as samples:
        async for sample in samples:
            found.append(sample)
            if len(found) > MAX_SERIES:
                break
    return found


class _Families(Collector):
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[metrics_core.Metric]:
        families: dict[Metric, metrics_core.Metric] = {}
        for metric, labels, value in self._samples:
            name = f"steppe_{metric.name}"
            if metric not in families:
                families[metric] = metrics_core.Metric(name, metric.meaning, metric.kind)
            suffix = "_total" if metric.kind == "counter" else ""
            families[metric].add_sample(name + suffix, labels, value)
        return iter(families.values())
