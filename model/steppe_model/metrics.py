"""Figures about jobs and tasks, as a node and a server hand them to the HTTP port."""

from collections.abc import AsyncGenerator, Set
from typing import Literal, NamedTuple, Protocol


class Metric(NamedTuple):
    name: str  # without the prefix
    kind: Literal["gauge", "counter"]
    meaning: str


class Sample(NamedTuple):
    metric: Metric
    labels: dict[str, str]
    value: float


class MetricSource(Protocol):
    def namespaces(self) -> Set[str]:
        """Those that it has figures of now."""

    def samples(self, namespaces: Set[str]) -> AsyncGenerator[Sample, None]:
        """Of these namespaces only. No two have the same metric and labels."""
