"""Placement the plain way: for one allocation, look at each node in turn."""

from collections import Counter
from fnmatch import fnmatchcase

from steppe_fsm.store.usage import Usage, refusal, would_hold
from steppe_scheduler.feasibility.operators import holds

OWN_LIMITS = ("distinct_hosts", "distinct_property", "balance_datacenters")


def value(target, node):
    facts = node.facts
    return {
        "${meta.rack}": facts.meta.get("rack"),
        "${node.datacenter}": facts.datacenter,
        "${node.unique.name}": facts.name,
    }[target]


def meets(rule, node):
    return holds(value(rule.attribute, node), rule.operator, rule.value)


def kept_for_replacements(state, live, priority):
    """At rest: failed services' allocations whose delay runs, where their room is still free."""
    waiting = []
    for each in state.allocs.values():
        followup = state.evals.get(each.followup_eval_id)
        if followup and not followup.ended and not each.next_id and not each.live:
            job = state.jobs[each.job_key].job
            group = job.group(each.group)
            wanted = group and each.index < group.count
            if wanted and job.type == "service" and job.priority >= priority:
                waiting.append((-job.priority, each.id, each))
    kept = []
    for *_, each in sorted(waiting):
        node = state.nodes.get(each.node_id)
        beside = [other for other in live + kept if other.node_id == each.node_id]
        if node and not refusal(node.facts, would_hold(Usage(), (), beside), each.grant):
            kept.append(each)
    return kept


class Reference:
    """For a new job of one group with one task. `allocations` are all that take room."""

    def __init__(self, state, job):
        self.nodes = list(state.nodes.values())
        self.algorithm = state.scheduler_config.algorithm
        self.allocations = [each for each in state.allocs.values() if each.live]
        self.allocations += kept_for_replacements(state, self.allocations, job.priority)
        self.job, (self.group,) = job, job.groups
        self.resources = self.group.tasks[0].resources
        self.constraints = job.constraints + self.group.constraints
        self.own = []  # the node of each

    def add(self, allocation):
        self.allocations.append(allocation)
        self.own.append(next(node for node in self.nodes if node.id == allocation.node_id))

    def feasible(self, node):
        facts = node.facts
        return (
            node.schedulable
            and any(fnmatchcase(facts.datacenter, each) for each in self.job.datacenters)
            and facts.drivers["raw_exec"].healthy
            and all(
                meets(each, node) for each in self.constraints if each.operator not in OWN_LIMITS
            )
            and all(
                value(each.attribute, node) is not None
                for each in self.constraints
                if each.operator == "distinct_property"
            )
            and (not self.resources.devices or bool(facts.devices))
        )

    def used(self, target, node):
        return sum(value(target, each) == value(target, node) for each in self.own)

    def within(self, limit, node):
        if limit.operator == "distinct_hosts":
            return node not in self.own
        if limit.operator == "distinct_property":
            return self.used(limit.attribute, node) < int(limit.value)
        names = self.job.datacenters
        if names == ("*",):
            names = {each.facts.datacenter for each in self.nodes}
        base, extras = divmod(self.group.count, len(names))
        after = Counter(each.facts.datacenter for each in [*self.own, node]).values()
        return max(after) <= base + 1 and sum(each > base for each in after) <= extras

    def has_ports_and_hardware(self, node, grants):
        taken = {port.value for grant in grants for port in grant.ports}
        for port in self.group.network.ports if self.group.network else ():
            if taken >= ({port.static} if port.static else set(range(20_000, 20_004))):
                return False
        tasks = [task for grant in grants for task in grant.tasks.values()]
        held_cores = {core for task in tasks for core in task.cores}
        held_gpus = {each for task in tasks for device in task.devices for each in device.ids}
        numa_nodes = node.facts.topology.numa_nodes if node.facts.topology else ()
        cores = {each.id: len(set(each.cores) - held_cores) for each in numa_nodes}
        gpus = [g.numa_nodes[id] for g in node.facts.devices for id in g.ids if id not in held_gpus]
        wanted, numa = self.resources.cores, self.resources.numa
        if numa and numa.affinity == "require":
            return any(n >= wanted and (not numa.devices or id in gpus) for id, n in cores.items())
        return sum(cores.values()) >= wanted and len(gpus) >= len(self.resources.devices)

    def fit(self, node):
        """None without room."""
        grants = [each.grant for each in self.allocations if each.node_id == node.id]
        size, topology = node.facts.capacity, node.facts.topology
        own_cpu = self.resources.cpu + self.resources.cores * (topology.core_mhz if topology else 0)
        cpu = 1 - (own_cpu + sum(each.cpu for each in grants)) / size.cpu
        memory = self.resources.memory_mb + sum(each.memory_mb for each in grants)
        memory = 1 - memory / size.memory_mb
        disk = size.disk_mb - 300 - sum(each.disk_mb for each in grants)
        if min(cpu, memory, disk) < 0 or not self.has_ports_and_hardware(node, grants):
            return None
        total = 10**cpu + 10**memory
        return (total - 2) / 18 if self.algorithm == "spread" else (20 - total) / 18

    def spread(self, spread, node):
        own, count = value(spread.attribute, node), self.group.count
        if own is None:
            return -1
        used, weight = self.used(spread.attribute, node), 1
        if spread.targets:
            percents = {each.value: each.percent for each in spread.targets}
            weight = spread.weight / sum(each.weight for each in self.group.spreads)
            share = count * percents.get(own, 100 - sum(percents.values())) / 100
            if own not in percents:
                others = [value(spread.attribute, each) for each in self.own]
                used = sum(each not in (*percents, None) for each in others)
        else:
            values = {value(spread.attribute, each) for each in self.nodes if self.feasible(each)}
            share = count / len(values - {None})
        return (share - used - 1) / share * weight

    def rank(self, node):
        """What the scheduler maximises, or None if the node cannot be used."""
        limits = [each for each in self.constraints if each.operator in OWN_LIMITS]
        if not self.feasible(node) or not all(self.within(each, node) for each in limits):
            return None
        if (fit := self.fit(node)) is None:
            return None
        affinities, peers = self.group.affinities, self.own.count(node)
        affinity = sum(each.weight for each in affinities if meets(each, node))
        affinity /= sum(abs(each.weight) for each in affinities) or 1
        terms = (
            [fit] + [-(peers + 1) / self.group.count] * (peers > 0) + [affinity] * bool(affinity)
        )
        spreads = [self.spread(each, node) for each in self.group.spreads]
        return round(sum(spreads) + affinity, 9) if spreads else 0, sum(terms) / len(terms)

    def ranks(self):
        return {node.id: rank for node in self.nodes if (rank := self.rank(node)) is not None}


def reclaimed(state, job):
    """The ids that a new allocation of a plain job evicts, if its namespace's guarantee is ample.

    For a cluster without gangs, in which no other namespace has a guarantee.
    """
    need, live = job.groups[0].tasks[0].resources, [it for it in state.allocs.values() if it.live]

    def lacking(node_id, gone):
        staying = [it.grant for it in live if it.node_id == node_id and it not in gone]
        size = state.nodes[node_id].facts.capacity
        return [
            name
            for name in ("cpu", "memory_mb")
            if sum(getattr(it, name) for it in [*staying, need]) > getattr(size, name)
        ]

    def turn(each):
        priority = state.version_of(each).job.priority
        return priority, -each.create_index, -each.index

    if not all(lacking(node_id, []) for node_id in state.nodes):
        return set()
    borrowers = [it for it in live if it.namespace != job.namespace]
    added = []
    for victim in sorted(borrowers, key=turn):
        if state.version_of(victim).job.type == "batch":
            added.append(victim)
            if not lacking(victim.node_id, added):
                chosen = [each for each in added if each.node_id == victim.node_id]
                for each in reversed(chosen[:]):
                    if not lacking(victim.node_id, [it for it in chosen if it is not each]):
                        chosen.remove(each)
                return {each.id for each in chosen}
    return set()
