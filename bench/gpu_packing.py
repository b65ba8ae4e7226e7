"""How much of a cluster's GPU capacity the scheduler hands out before the rest is unusable.

    python -m bench.gpu_packing FOLDER [--seeds 10]

FOLDER holds two files of Alibaba's openb trace: `openb_node_list_gpu_node.csv` and
`openb_pod_list_default.csv`. The method is that of Weng and others (USENIX ATC 2023). The tasks are
shuffled, and random copies follow until all ask for 130% of the GPUs. Each is placed in turn or
given up, and none ever ends.

Every task is a batch job, which passes through the scheduler and the state machine. As a check on
the method, the same tasks are also placed by that paper's best fit and by plain bin packing.
"""

import argparse
import csv
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from steppe_fsm import commands
from steppe_fsm.store.state import State
from steppe_model.api.jobs import StopJobRequest
from steppe_model.levels import LEVEL
from steppe_model.spec.defaults import with_defaults
from steppe_model.spec.job import EphemeralDisk, Group, Job
from steppe_model.spec.task import Constraint, DeviceRequest, Resources, Task
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.node import (
    GPU,
    LEVEL_ATTRIBUTE,
    Capacity,
    DeviceGroup,
    DriverHealth,
    NodeFacts,
)
from steppe_scheduler.feasibility.columns import Floats, Ints
from steppe_scheduler.simulation.sandbox import Sandbox

NODES_FILE = "openb_node_list_gpu_node.csv"
TASKS_FILE = "openb_pod_list_default.csv"
DEMAND = 1.3  # of the GPU capacity


class Machine(NamedTuple):
    cpu: int
    memory_mb: int
    gpus: int
    model: str


class Pod(NamedTuple):
    cpu: int
    memory_mb: int
    gpus: int
    thousandths: int  # of each
    models: tuple[str, ...] = ()  # that it accepts; none: all


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, restval=""))


def read_trace(folder: Path) -> tuple[list[Machine], list[Pod]]:
    """A thousandth of a core counts as one MHz."""
    machines = [
        Machine(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])
        for row in _rows(folder / NODES_FILE)
    ]
    pods = []
    for row in _rows(folder / TASKS_FILE):
        cpu, memory_mb, gpus = int(row["cpu_milli"]), int(row["memory_mib"]), int(row["num_gpu"])
        models = tuple(filter(None, row["gpu_spec"].split("|")))
        pods.append(Pod(cpu, memory_mb, gpus, int(row["gpu_milli"]), models))
    if not (_capacity(machines) and any(pod.gpus * pod.thousandths for pod in pods)):
        raise ValueError("it needs a node with a GPU, and a task that wants one")
    return machines, pods


def _capacity(machines: list[Machine]) -> int:
    return WHOLE_DEVICE * sum(each.gpus for each in machines)


def arrivals(machines: list[Machine], pods: list[Pod], seed: int) -> Iterator[Pod]:
    rng, left = Random(seed), DEMAND * _capacity(machines)
    shuffled = iter(rng.sample(pods, len(pods)))
    while True:
        pod = next(shuffled, None) or rng.choice(pods)
        left -= pod.gpus * pod.thousandths
        if left < 0:
            return
        yield pod


def _facts(name: str, machine: Machine) -> NodeFacts:
    cards = DeviceGroup("nvidia", GPU, machine.model, tuple(map(str, range(machine.gpus))))
    return NodeFacts(
        name=name,
        attributes={LEVEL_ATTRIBUTE: str(LEVEL)},
        drivers={"exec": DriverHealth()},
        devices=(cards,) if machine.gpus else (),
        capacity=Capacity(machine.cpu, machine.memory_mb, disk_mb=1 << 20),
    )


def _job(name: str, pod: Pod) -> Job:
    accepted = Constraint("${device.model}", "set_contains_any", ",".join(pod.models))
    fraction = pod.thousandths / WHOLE_DEVICE if pod.thousandths < WHOLE_DEVICE else None
    request = DeviceRequest(GPU, pod.gpus, (accepted,) if pod.models else (), fraction=fraction)
    resources = Resources(pod.cpu, memory_mb=pod.memory_mb, devices=(request,) if pod.gpus else ())
    task = Task(name="main", driver="exec", config={"command": "true"}, resources=resources)
    group = Group(name="main", tasks=(task,), ephemeral_disk=EphemeralDisk(size_mb=10))
    return with_defaults(Job(id=name, type="batch", groups=(group,)))


def by_steppe(machines: list[Machine], pods: list[Pod]) -> int:
    """The thousandths of GPUs that end up allocated."""
    cluster = Sandbox(State())
    cluster.apply(commands.RaiseLevel(LEVEL))
    for number, machine in enumerate(machines):
        name = f"node-{number:06}"
        cluster.apply(commands.RegisterNode(name, b"secret", _facts(name, machine)))
    for number, pod in enumerate(pods):
        job = _job(f"pod-{number}", pod)
        cluster.apply(commands.RegisterJob(job))
        _evaluate(cluster, job)
        if not cluster.state.job_allocs(job.key):
            cluster.apply(commands.StopJob(StopJobRequest(job.id, purge=True)))
            _evaluate(cluster, job)
    assert not cluster.refusals, cluster.refusals
    return sum(each.gpus for each in cluster.state.indexes.held.values())


def _evaluate(cluster: Sandbox, job: Job) -> None:
    for evaluation in cluster.state.open_evals(job.key):
        if evaluation.status == "pending":
            cluster.evaluate(evaluation)


def best_fit(left: Ints, sizes: Ints) -> Floats:
    """The least CPU and GPU left, each as a part of the largest node's."""
    parts = left / sizes.max(axis=0)
    scores: Floats = -parts[:, 0] - parts[:, 2]
    return scores


def bin_packing(left: Ints, sizes: Ints) -> Floats:
    """Steppe's fit alone, which sees CPU and memory."""
    scores: Floats = -(10.0 ** (left[:, :2] / sizes[:, :2])).sum(axis=1)
    return scores


def by_rule(rule: Callable[[Ints, Ints], Floats], machines: list[Machine], pods: list[Pod]) -> int:
    """As `by_steppe`, on the node that the rule scores best and its fullest cards with room."""
    sizes = np.array([(each.cpu, each.memory_mb, each.gpus * WHOLE_DEVICE) for each in machines])
    counts, models = sizes[:, 2:] // WHOLE_DEVICE, np.array([each.model for each in machines])
    free, cards = sizes.copy(), (np.arange(counts.max()) < counts) * WHOLE_DEVICE
    for pod in pods:
        left = free - (pod.cpu, pod.memory_mb, pod.gpus * pod.thousandths)
        has_room = cards >= pod.thousandths
        fits = (left >= 0).all(axis=1) & (has_room.sum(axis=1) >= pod.gpus)
        if pod.models:
            fits &= np.isin(models, pod.models)
        if fits.any():
            row = np.where(fits, rule(left, sizes), -np.inf).argmax()
            fullest = np.argsort(np.where(has_room[row], cards[row], np.inf))[: pod.gpus]
            cards[row, fullest] -= pod.thousandths
            free[row] = left[row]
    return int((sizes - free)[:, 2].sum())


def percentages(machines: list[Machine], pods: list[Pod], seed: int) -> dict[str, float]:
    arriving = list(arrivals(machines, pods, seed))
    allocated = {"steppe": by_steppe(machines, arriving)}
    allocated |= {it.__name__: by_rule(it, machines, arriving) for it in (best_fit, bin_packing)}
    return {name: 100 * amount / _capacity(machines) for name, amount in allocated.items()}


def _line(title: str, figures: dict[str, float]) -> str:
    return " ".join((title, *(f"{name}={value:.2f}" for name, value in figures.items())))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        machines, pods = read_trace(arguments.folder)
    except KeyError as column:
        sys.exit(f"A file in {arguments.folder} has no column {column}.")
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read the trace in {arguments.folder}: {error}")
    runs = []
    for seed in range(arguments.seeds):
        began = time.process_time()
        runs.append(percentages(machines, pods, seed))
        print(_line(f"seed {seed}:", runs[-1] | {"cpu_s": time.process_time() - began}), flush=True)
    print(_line("mean:", {name: statistics.mean(run[name] for run in runs) for name in runs[0]}))


if __name__ == "__main__":
    main()
