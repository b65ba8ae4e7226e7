"""A quota's limits beside their use."""

from collections.abc import Iterator

from steppe_cli.output.terminal import table
from steppe_model.state.quota import QuotaResources, QuotaUsage, device_count


def _limit(most: int) -> str:
    return str(most) if most > 0 else "forbidden" if most else "unlimited"


def _rows(used: QuotaResources, limits: QuotaResources) -> Iterator[tuple[str, object, str]]:
    yield "cpu (MHz)", used.cpu, _limit(limits.cpu)
    yield "cores", used.cores, _limit(limits.cores)
    yield "memory (MB)", used.memory_mb, _limit(limits.memory_mb)
    yield "memory_max (MB)", used.memory_max_mb, _limit(limits.memory_max_mb)
    for name, most in sorted(limits.devices.items()):
        limit = device_count(most) if most > 0 else "forbidden"
        yield f"device {name}", device_count(used.devices[name]), limit


def show_usage(usage: QuotaUsage) -> None:
    quota = usage.quota
    rows = list(_rows(usage.resources, quota.resources))
    rows.append(("variables (MiB)", usage.variables_mb, _limit(quota.variables_mb)))
    if quota.host_volumes_mb:
        rows.append(("host_volumes (MiB)", 0, _limit(quota.host_volumes_mb)))
    for pool, limits in sorted(quota.pools.items()):
        for name, used, limit in _rows(usage.pools[pool], limits):
            if limit != "unlimited":
                rows.append((f"{name} in pool {pool}", used, limit))
    table("Resource|Used|Limit", rows)
