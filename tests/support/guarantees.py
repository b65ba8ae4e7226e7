"""What must be true of an entry that evicts, summed from the allocations themselves."""

from collections import Counter, defaultdict


def amounts(allocations):
    total = Counter()
    for each in allocations:
        total.update(cpu=each.grant.cpu, memory_mb=each.grant.memory_mb)
        for device in (it for task in each.grant.tasks.values() for it in task.devices):
            total["gpus"] += (device.type == "gpu") * len(device.ids) * device.thousandths
    return total


def is_guaranteed(state, work, beside):
    guarantee = state.namespaces[work[0].namespace].guarantee
    if guarantee is None:
        return False
    limits = {"cpu": guarantee.cpu, "memory_mb": guarantee.memory_mb, "gpus": guarantee.gpus * 1000}
    used, held = amounts(work), amounts({it.id: it for it in [*work, *beside]}.values())
    named = [name for name, limit in limits.items() if limit and used[name]]
    return bool(named) and all(held[name] <= limits[name] for name in named)


def check_evictions(state, placed):
    """`placed` are the allocations that the latest entry made, in any order."""
    live = [each for each in state.allocs.values() if each.live]
    evicted = {
        new.id: [
            it for it in map(state.allocs.get, new.preempted) if it and it.preempted_by == new.id
        ]
        for new in placed
    }
    all_victims = [each for victims in evicted.values() for each in victims]
    for new in placed:
        units = defaultdict(list)
        for victim in evicted[new.id]:
            units[victim.gang_id or victim.id].append(victim)
        for victim, *others in units.values():
            if victim.gang_id:
                assert not any(it.gang_id == victim.gang_id for it in live), (
                    "a gang is left in part"
                )
            if victim.namespace != new.namespace:
                before = [it for it in live + all_victims if it.namespace == victim.namespace]
                taken = is_guaranteed(state, [victim, *others], before)
                assert not taken, f"{victim.name} was evicted from within its guarantee"
            if new.reclaimed:
                job = state.version_of(victim).job
                assert job.type == "batch" and job.group(victim.group).reschedule.enabled, (
                    f"a guarantee took {victim.name}, which does not run again"
                )
        if new.reclaimed:
            earlier = [it for it in live if it.namespace == new.namespace and it not in placed]
            gang = [it for it in placed if it.gang_id and it.gang_id == new.gang_id]
            within = is_guaranteed(state, gang or [new], earlier)
            assert within, f"{new.name} took back more than its guarantee"
