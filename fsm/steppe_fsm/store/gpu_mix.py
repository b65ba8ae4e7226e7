"""The sizes of the GPU work that runs. Scoring expects more of the same."""

from dataclasses import dataclass, field
from typing import NamedTuple

from steppe_model.state.allocation import Grant
from steppe_model.state.node import GPU

MAX_SIZES = 32  # rarer ones are left out


class GpuWork(NamedTuple):
    """Allocations of about one size, with the mean of what each holds."""

    allocations: int
    thousandths: int  # of GPUs
    cpu: int
    memory_mb: int


@dataclass(slots=True)
class GpuMix:
    """Allocations are alike with equal GPUs, and CPU and memory below the same powers of two."""

    sums: dict[tuple[int, int, int], tuple[int, int, int]] = field(default_factory=dict)
    _commonest: list[GpuWork] | None = field(default=None, compare=False)

    def add(self, grant: Grant, step: int) -> None:
        """Count a grant in, or with a step of -1 out."""
        thousandths = 0
        for task in grant.tasks.values():
            for each in task.devices:
                if each.type == GPU:
                    thousandths += len(each.ids) * each.thousandths
        if not thousandths:
            return
        self._commonest = None
        kind = thousandths, grant.cpu.bit_length(), grant.memory_mb.bit_length()
        members, cpu, memory_mb = self.sums.pop(kind, (0, 0, 0))
        if members := members + step:
            self.sums[kind] = members, cpu + step * grant.cpu, memory_mb + step * grant.memory_mb

    def commonest(self) -> list[GpuWork]:
        """Not to be changed."""
        if self._commonest is None:
            found = sorted((sums[0], kind, sums) for kind, sums in self.sums.items())[-MAX_SIZES:]
            self._commonest = [
                GpuWork(n, kind[0], cpu // n, mb // n) for n, kind, (_, cpu, mb) in found
            ]
        return self._commonest
