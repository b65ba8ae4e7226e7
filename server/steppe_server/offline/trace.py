"""Replays a site's log, and measures the replay beside what the log recorded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from steppe_model.errors import InvalidError
from steppe_model.validation.limits import MAX_GANG
from steppe_scheduler.simulation.figures import Figures, Tally
from steppe_scheduler.simulation.replay import Replay
from steppe_scheduler.simulation.workload import (
    Machine,
    NamespacePer,
    Omission,
    runnable,
)
from steppe_server.offline.swf import read_swf

__all__ = ["OMISSIONS", "Figures", "NamespacePer", "TraceReport", "replay_trace"]

OMISSIONS: dict[Omission, str] = {
    "partial_record": "part of a job that has a line of its own",
    "cancelled_before_start": "cancelled before it started",
    "no_submit_time": "submit time unknown",
    "no_run_time": "run time unknown",
    "no_processors": "number of processors unknown",
    "wider_than_machine": "wider than the machine",
    "wider_than_gang": f"wider than a gang's {MAX_GANG:,} nodes; see -processors-per-node",
}


@dataclass(frozen=True)
class TraceReport:
    machine: Machine
    replayed: Figures
    recorded: Figures | None  # of the replayed jobs whose wait the log has
    left_out: Mapping[Omission, int]  # lines
    without_limit: int
    cut_at_limit: int


def replay_trace(
    path: Path,
    on_progress: Callable[[int, int], None],
    processors: int | None = None,
    processors_per_node: int = 1,
    namespace_per: NamespacePer | None = None,
) -> TraceReport:
    """`on_progress` hears how many jobs have ended, and how many there are."""
    log = read_swf(path)
    if not (log.jobs or log.left_out):
        raise InvalidError(f"{path} has no jobs.")
    processors = processors or log.processors
    if processors is None:
        raise InvalidError(f"{path} has no MaxProcs in its header; give that with -processors.")
    machine = Machine(processors, processors_per_node)
    recorded = Tally(log.processors or processors)
    log = runnable(log, machine)
    if not log.jobs:
        reasons = (f"\n{OMISSIONS[why]}: {number:,}" for why, number in log.left_out.items())
        raise InvalidError(f"No job of {path} can be replayed.{''.join(reasons)}")

    tally = Tally(processors)
    on_progress(0, len(log.jobs))
    for number, run in enumerate(Replay(log.jobs, machine, namespace_per).runs(), 1):
        job = run.job
        tally.add(job, run.started - job.submitted, run.ended - run.started)
        if job.wait is not None:
            recorded.add(job, job.wait, job.run_time)
        on_progress(number, len(log.jobs))
    replayed = tally.figures()
    assert replayed is not None
    return TraceReport(
        machine,
        replayed,
        recorded.figures(),
        log.left_out,
        without_limit=sum(not job.limit for job in log.jobs),
        cut_at_limit=sum(job.allowed_time < job.run_time for job in log.jobs),
    )
