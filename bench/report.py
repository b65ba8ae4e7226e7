"""Results as a table."""

from __future__ import annotations

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import psutil

from bench.cluster import MIB

COMPARED = ("wall_s", "rss_mib", "p50_ms", "evals", "nodes_used")
WORST_OF = ("elections", "longest_stall_s", "marked_down")  # a median would hide a fault


@dataclass
class Result:
    workload: str
    servers: int
    target: str
    figures: dict[str, float] = field(default_factory=dict)
    error: str | None = None


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _grouped(results: Sequence[Result]) -> dict[tuple[str, int, str], list[Result]]:
    groups: dict[tuple[str, int, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.workload, result.servers, result.target), []).append(result)
    return groups


def table(results: Sequence[Result]) -> str:
    """A Markdown table with the median of each figure over the runs that finished."""
    columns = ("cpu_s", "rss_mib", "noise_cores")
    rows = [["workload", "servers", "target", "runs", "wall_s (range)", *columns, "other"]]
    for key, group in _grouped(results).items():
        finished = [result for result in group if result.error is None]
        samples: dict[str, list[float]] = {}
        for result in finished or group:
            for name, value in result.figures.items():
                samples.setdefault(name, []).append(value)
        medians = {name: number(statistics.median(values)) for name, values in samples.items()}
        medians |= {name: number(max(samples[name])) for name in WORST_OF if name in samples}
        wall = medians.pop("wall_s", "-")
        if not finished:
            wall = "failed" if wall == "-" else f"failed ({wall})"
        elif len(finished) > 1 and "wall_s" in samples:
            wall += f" ({number(min(samples['wall_s']))}-{number(max(samples['wall_s']))})"
        cells = [medians.pop(name, "-") for name in columns]
        other = [f"{name}={value}" for name, value in medians.items()]
        other += sorted({result.error for result in group if result.error})
        runs = f"{len(finished)}/{len(group)}"
        rows.append([*map(str, key), runs, wall, *cells, " ".join(other)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = len("other")
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def ratios(results: Sequence[Result]) -> Iterator[str]:
    """Where two targets finished a workload: the first one's medians over the second's."""
    medians: dict[tuple[str, int], list[dict[str, float]]] = {}
    for (workload, servers, _), group in _grouped(results).items():
        if all(result.error is None for result in group):
            names = [name for name in COMPARED if name in group[0].figures]
            found = {name: statistics.median(r.figures[name] for r in group) for name in names}
            medians.setdefault((workload, servers), []).append(found)
    for (workload, servers), pair in medians.items():
        if len(pair) == 2:
            cells = (f"{name} {number(value / pair[1][name])}" for name, value in pair[0].items())
            yield f"ratio of {workload} x{servers}: {', '.join(cells)}"


def report(results: Sequence[Result]) -> str:
    host = " ".join(f"{key}={value}" for key, value in machine().items())
    return "\n".join([host, table(results), *ratios(results)])


def machine() -> dict[str, Any]:
    """What a reader needs to compare figures, including the cost of a durable write."""
    millis = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            millis.append(1000 * (time.perf_counter() - start))
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "memory_mib": psutil.virtual_memory().total // MIB,
        "fsync_ms": round(statistics.median(millis), 3),
    }
