"""The batch jobs that wait, and each namespace's share of the cluster."""

from typing import Literal

from steppe_model.base import DEFAULT_NAMESPACE, Duration, Record, Timestamp
from steppe_model.literals import Unchecked
from steppe_model.state.cluster import Guarantee

WaitCause = Unchecked[
    Literal[
        "",
        "turn",
        "running",
        "no_limit",
        "reservation",
        "equal_job",
        "quota",
        "dependency",
        "max_running",
        "cannot_fit",
        "own_work",
    ]
]


class QueuedGroup(Record, frozen=True):
    """The allocations of one group that wait, and what each of them asks for."""

    name: str = ""
    count: int = 0
    gang: bool = False
    cpu: int = 0  # MHz, besides its cores
    cores: int = 0
    memory_mb: int = 0
    gpus: float = 0.0
    gpu_memory_mb: int = 0  # of shared GPUs, besides `gpus`
    max_run_duration: Duration = 0


class QueuedJob(Record, frozen=True):
    """A batch job that waits, in whole or in part."""

    position: int = 0  # from 1, among all namespaces; 0 while it is held outside the queue
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    priority: int = 0
    groups: tuple[QueuedGroup, ...] = ()
    submit_time: Timestamp = 0  # when it joined the queue, or was submitted if it is held
    wait: Duration = 0  # since then
    estimated_start: Timestamp = 0  # of its next allocation, if all runs to its limit; 0: unknown
    reserved: bool = False  # room is kept for it
    cause: WaitCause = ""
    behind_position: int = 0  # of the job that it waits behind, if it is one job
    behind_namespace: str = ""  # unset, as the next, if the caller may not read that job
    behind_job_id: str = ""
    reason: str = ""  # the cause, as a sentence

    @property
    def waits_its_turn(self) -> bool:
        """Whether it is in the queue, and will start with no change to it or to the nodes."""
        return bool(self.position) and self.cause != "cannot_fit"


class NamespaceShare(Record, frozen=True):
    """A namespace's standing in fair share. Fractions are of the resource that it uses most."""

    namespace: str = DEFAULT_NAMESPACE
    weight: int = 0
    entitled: float = 0.0  # its weight, as a fraction of those that run or wait
    held: float = 0.0  # the fraction of the cluster that it holds now
    usage: float = 0.0  # the fraction that it has held, with older use counting for less
    cpu: int = 0  # MHz that it holds now
    memory_mb: int = 0  # likewise
    gpus: float = 0.0  # likewise
    guarantee: Guarantee | None = None
    quota: str = ""
