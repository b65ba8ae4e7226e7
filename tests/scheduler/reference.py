"""Placement the plain way: for one allocation, look at each node in turn."""

import math
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

from steppe_fsm.store.usage import Usage, refusal, would_hold
from steppe_scheduler.feasibility.operators import holds

OWN_LIMITS = ("distinct_hosts", "distinct_property", "balance_datacenters")
BETWEEN_JOBS = ("with_job", "not_with_job")


def value(target, node):
    facts = node.facts
    return {
        "${meta.rack}": facts.meta.get("rack"),
        "${node.datacenter}": facts.datacenter,
        "${node.unique.name}": facts.name,
        "": node.id,  # of a rule between jobs
    }[target]


def meets(rule, node):
    return holds(value(rule.attribute, node), rule.operator, rule.value)


def names(rule, job_id, group):
    job, *groups = rule.value.split(" ")
    return job_id.split("/")[0] == job and groups in ([], [group])


def share_a_value(rule, first, second):
    own = value(rule.attribute, first)
    return own is not None and own == value(rule.attribute, second)


def constraints_of(state, allocation):
    job = state.version_of(allocation).job
    return job.constraints + job.group(allocation.group).constraints


def is_staying(allocation):
    return allocation.live and not allocation.migrate and not allocation.next_id


class OtherJobs:
    """What the other jobs of its namespace mean for a group."""

    def __init__(self, state, job, group):
        self.state, self.job, self.group = state, job, group
        self.others = [
            (each, state.nodes[each.node_id])
            for each in state.allocs.values()
            if each.namespace == job.namespace and each.job_id != job.id and not each.ended
        ]

    def meets(self, rule, node, leaving_counts=False):
        named = [
            each
            for each, host in self.others
            if names(rule, each.job_id, each.group) and share_a_value(rule, node, host)
        ]
        if rule.operator == "with_job":
            return any(leaving_counts or is_staying(each) for each in named)
        return value(rule.attribute, node) is not None and not named

    def naming(self, operator, node):
        """Each allocation near the node that has such a constraint on the group, with that."""
        return [
            (each, rule)
            for each, host in self.others
            for rule in constraints_of(self.state, each)
            if rule.operator == operator and names(rule, self.job.id, self.group.name)
            if share_a_value(rule, node, host)
        ]

    def allow(self, node, leaving_counts=False):
        rules = self.job.constraints + self.group.constraints
        own = [each for each in rules if each.operator in BETWEEN_JOBS]
        is_shunned = self.naming("not_with_job", node)
        return not is_shunned and all(self.meets(each, node, leaving_counts) for each in own)

    def relying(self, node, own_nodes):
        """How many rules of other jobs would go unmet near the node, but for a new allocation."""
        return len(
            {
                (each.job_id.split("/")[0], rule)
                for each, rule in self.naming("with_job", node)
                if is_staying(each)
                if not any(share_a_value(rule, node, own) for own in own_nodes)
            }
        )


def check_job_constraints(state, placed):
    """For allocations that the latest entry has placed."""
    versions = [each.job for each in state.versions.values()]
    owners = [*versions, *(group for job in versions for group in job.groups)]
    if not any(rule.operator in BETWEEN_JOBS for each in owners for rule in each.constraints):
        return
    for each in placed:
        job = state.version_of(each).job
        others = OtherJobs(state, job, job.group(each.group))
        is_allowed = others.allow(state.nodes[each.node_id], leaving_counts=True)
        assert is_allowed, f"{each.name} was placed against a rule between jobs"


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


def devices_of(grant):
    return [device for task in grant.tasks.values() for device in task.devices]


def expected_gpu_work(nodes, live):
    """Allocations, thousandths, CPU and memory: the sizes that run, and 1, 2, 4 and 8 GPUs."""
    alike = defaultdict(list)
    for grant in (each.grant for each in live):
        if gpus := sum(len(each.ids) * each.thousandths for each in devices_of(grant)):
            alike[gpus, grant.cpu.bit_length(), grant.memory_mb.bit_length()].append(grant)
    work = []
    for (gpus, *_), grants in sorted(alike.items(), key=lambda it: (len(it[1]), it[0]))[-32:]:
        cpu, memory = sum(each.cpu for each in grants), sum(each.memory_mb for each in grants)
        work.append((len(grants), gpus, cpu // len(grants), memory // len(grants)))
    having = [each.facts for each in nodes if each.facts.devices]
    cpu = min((it.capacity.cpu // (2 * len(it.devices[0].ids)) for it in having), default=0)
    memory = min(
        (it.capacity.memory_mb // (2 * len(it.devices[0].ids)) for it in having), default=0
    )
    return work + [(1, 1000 * n, cpu * n, memory * n) for n in (1, 2, 4, 8)]


def usable_gpus(work, cards, cpu, memory):
    total = 0
    for allocations, gpus, own_cpu, own_memory in work:
        on_cards = sum(free for free in cards if free >= min(gpus, 1000))
        usable = min(on_cards, cpu * gpus // own_cpu, memory * gpus // own_memory)
        total += allocations * usable * (usable >= gpus)
    return total / 1000 / sum(each[0] for each in work)


class Reference:
    """For a new job of one group with one task. `allocations` are all that take room."""

    def __init__(self, state, job):
        self.nodes = list(state.nodes.values())
        self.algorithm = state.scheduler_config.algorithm
        self.allocations = [each for each in state.allocs.values() if each.live]
        self.gpu_work = expected_gpu_work(self.nodes, self.allocations)
        self.allocations += kept_for_replacements(state, self.allocations, job.priority)
        self.job, (self.group,) = job, job.groups
        self.resources = self.group.tasks[0].resources
        self.constraints = job.constraints + self.group.constraints
        self.own = []  # the node of each
        self.other_jobs = OtherJobs(state, job, self.group)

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
                meets(each, node)
                for each in self.constraints
                if each.operator not in OWN_LIMITS + BETWEEN_JOBS
            )
            and all(
                value(each.attribute, node) is not None
                for each in self.constraints
                if each.operator in ("distinct_property", *BETWEEN_JOBS)
            )
            and (not self.resources.devices or (bool(facts.devices) and self.share(node) <= 1000))
        )

    def share(self, node):
        """The thousandths that it wants of each card."""
        (request,) = self.resources.devices
        if request.memory_mb:
            card_mb = 1024 * int(node.facts.devices[0].attributes["memory"].removesuffix(" GiB"))
            return math.ceil(1000 * request.memory_mb / card_mb)
        return round(1000 * (request.fraction or 1))

    def free_cards(self, node, grants):
        free = {each: 1000 for group in node.facts.devices for each in group.ids}
        for device in (device for grant in grants for device in devices_of(grant)):
            for each in free.keys() & device.ids:
                free[each] -= device.thousandths
        return free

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
        numa_nodes = node.facts.topology.numa_nodes if node.facts.topology else ()
        cores = {each.id: len(set(each.cores) - held_cores) for each in numa_nodes}
        count = sum(each.count for each in self.resources.devices)
        cards = self.free_cards(node, grants).items() if count else ()
        gpus = [node.facts.devices[0].numa_nodes[id] for id, n in cards if n >= self.share(node)]
        wanted, numa = self.resources.cores, self.resources.numa
        if numa and numa.affinity == "require":
            return any(n >= wanted and gpus.count(id) >= count for id, n in cores.items())
        return sum(cores.values()) >= wanted and len(gpus) >= count

    def own_cpu(self, node):
        topology = node.facts.topology
        return self.resources.cpu + self.resources.cores * (topology.core_mhz if topology else 0)

    def gpu_packing(self, node):
        grants = [each.grant for each in self.allocations if each.node_id == node.id]
        cpu = node.facts.capacity.cpu - sum(each.cpu for each in grants)
        memory = node.facts.capacity.memory_mb - sum(each.memory_mb for each in grants)
        cards = list(self.free_cards(node, grants).values())
        lost = usable_gpus(self.gpu_work, cards, cpu, memory)
        for _ in range(sum(each.count for each in self.resources.devices)):
            fullest = min(each for each in cards if each >= self.share(node))
            cards[cards.index(fullest)] -= self.share(node)
        cpu, memory = cpu - self.own_cpu(node), memory - self.resources.memory_mb
        lost -= usable_gpus(self.gpu_work, cards, cpu, memory)
        return 0.25 / (1 + lost)

    def keep_off_gpus(self, node):
        others = [each for each in self.nodes if self.feasible(each) and not each.facts.devices]
        return -3 * any(self.affinity(each) >= self.affinity(node) for each in others)

    def affinity(self, node):
        affinities = self.group.affinities
        met = sum(
            each.weight
            for each in affinities
            if (self.other_jobs.meets if each.operator in BETWEEN_JOBS else meets)(each, node)
        )
        return met / (sum(abs(each.weight) for each in affinities) or 1)

    def fit(self, node):
        """None without room."""
        grants = [each.grant for each in self.allocations if each.node_id == node.id]
        size = node.facts.capacity
        cpu = 1 - (self.own_cpu(node) + sum(each.cpu for each in grants)) / size.cpu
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
        if not self.other_jobs.allow(node) or (fit := self.fit(node)) is None:
            return None
        affinity, peers = self.affinity(node), self.own.count(node)
        same_group, added = -(peers + 1) / self.group.count, 0
        if node.facts.devices:
            added = self.gpu_packing(node) + self.keep_off_gpus(node)
            fit /= 2**20
            same_group /= 2**20 if self.job.type == "batch" else 1
        terms = [fit] + [same_group] * (peers > 0) + [affinity] * bool(affinity)
        spreads = [self.spread(each, node) for each in self.group.spreads]
        first = round(sum(spreads) + affinity, 9) if spreads else 0
        return self.other_jobs.relying(node, self.own), first, sum(terms) / len(terms) + added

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
