"""Limits on what the namespaces that share them may hold at once."""

from steppe_model.base import Record
from steppe_model.state.allocation import WHOLE_DEVICE

MIB = 1 << 20


def device_count(thousandths: int) -> str:
    return f"{thousandths / WHOLE_DEVICE:.3f}".rstrip("0").rstrip(".")


class QuotaResources(Record, frozen=True):
    """Limits, or the use of them. As a limit, 0 is unlimited and a negative number forbids."""

    cpu: int = 0  # MHz, those of reserved cores included
    cores: int = 0
    memory_mb: int = 0
    memory_max_mb: int = 0  # a task that has none counts with its memory
    # In thousandths, by type, vendor/type or vendor/type/model. As a limit, 0 forbids.
    devices: dict[str, int] = {}


class Quota(Record, frozen=True):
    """Limits on what the namespaces that share them may hold at once."""

    name: str = ""
    description: str = ""
    resources: QuotaResources = QuotaResources()
    pools: dict[str, QuotaResources] = {}  # further limits on the jobs of a node pool
    variables_mb: int = 0
    host_volumes_mb: int = 0  # of dynamic host volumes, which Steppe never creates
    create_index: int = 0
    modify_index: int = 0


class QuotaUsage(Record, frozen=True):
    """What the namespaces of a quota hold. It names the devices and pools that the quota does."""

    quota: Quota = Quota()
    resources: QuotaResources = QuotaResources()
    pools: dict[str, QuotaResources] = {}
    variables_mb: int = 0  # rounded up
    namespaces: tuple[str, ...] = ()  # those of them that the caller may see
