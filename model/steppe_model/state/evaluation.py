"""A request to bring one job's allocations in line with its description."""

from typing import Literal

from steppe_model.base import DEFAULT_NAMESPACE, JobKey, Record, Timestamp
from steppe_model.literals import Unchecked
from steppe_model.spec.job import JobType
from steppe_model.state.placement import Blockage, PlacementMetrics

EvalStatus = Unchecked[Literal["pending", "blocked", "complete", "failed", "canceled"]]
EvalTrigger = Unchecked[
    Literal[
        "",
        "job-register",
        "job-deregister",
        "job-scaling",
        "periodic-job",
        "node-update",
        "node-drain",
        "alloc-stop",
        "alloc-failure",
        "deployment-watcher",
        "queued-allocs",
        "preemption",
        "reconnect",
        "max-disconnect-timeout",
        "failed-follow-up",
        "restore",
        "rebalance",
    ]
]


class Evaluation(Record, frozen=True):
    """A request to bring one job's allocations in line with its description."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    job_type: JobType = "service"
    job_revision: int = 0
    priority: int = 50
    triggered_by: EvalTrigger = ""
    node_id: str = ""
    deployment_id: str = ""
    status: EvalStatus = "pending"
    status_description: str = ""
    wait_until: Timestamp = 0
    previous_id: str = ""
    next_id: str = ""
    blocked_id: str = ""  # the evaluation that waits for what this one could not place
    failures: dict[str, PlacementMetrics] = {}  # by group
    blockage: Blockage | None = None
    trigger_index: int = 0  # the latest change that it stands for
    snapshot_index: int = 0  # the state that the scheduler saw
    create_time: Timestamp = 0
    modify_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0
    no_shutdown_delay: bool = False  # asked for when the job was stopped

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "blocked")
