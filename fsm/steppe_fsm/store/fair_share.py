"""What each namespace has used lately. Old use counts for less and less."""

from steppe_fsm.store.totals import Totals
from steppe_model.base import HOUR, Duration, Record, Timestamp

HALF_LIFE = 24 * HOUR
_LN_2 = 0.6931471805599453
_SQUARINGS = 10

Amounts = tuple[float, float, float]  # MHz, MB and thousandths of GPUs


class RecentUsage(Record, frozen=True):
    namespace: str
    time: Timestamp = 0  # since which it has held `held`
    held: Amounts = (0.0, 0.0, 0.0)
    mean: Amounts = (0.0, 0.0, 0.0)  # of what it held before that time

    def mean_at(self, now: Timestamp) -> Amounts:
        kept = _decay(max(now - self.time, 0))
        cpu, memory, gpus = (
            mean * kept + held * (1 - kept) for mean, held in zip(self.mean, self.held, strict=True)
        )
        return cpu, memory, gpus


def amounts_of(totals: Totals | None) -> Amounts:
    if totals is None:
        return 0.0, 0.0, 0.0
    return float(totals.cpu), float(totals.memory_mb), float(totals.gpus)


def _decay(elapsed: Duration) -> float:
    """2 ** -(elapsed / HALF_LIFE). A library's power may differ between replicas' machines."""
    kept: float = 1 / (1 + _LN_2 * (elapsed / HALF_LIFE) / 2**_SQUARINGS)
    for _ in range(_SQUARINGS):
        kept *= kept
    return kept
