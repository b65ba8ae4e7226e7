"""The terms that join bin packing in a node's score. Each is one file and one entry of `TERMS`."""

from steppe_scheduler.scoring.term import ScoreTerm
from steppe_scheduler.scoring.terms.affinity import Affinity
from steppe_scheduler.scoring.terms.anti_affinity import JobAntiAffinity
from steppe_scheduler.scoring.terms.gpu_packing import GpuPacking
from steppe_scheduler.scoring.terms.keep_off_gpus import KeepOffGpus
from steppe_scheduler.scoring.terms.reschedule_penalty import ReschedulePenalty

TERMS: list[type[ScoreTerm]] = [
    JobAntiAffinity,
    Affinity,
    ReschedulePenalty,
    GpuPacking,
    KeepOffGpus,
]
