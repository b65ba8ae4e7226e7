"""Where the jobs are that `with_job` and `not_with_job` relate. Empty while none uses them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from steppe_fsm.store.usage import count
from steppe_model.base import JobKey, Record
from steppe_model.spec.job import Group, Job, StoredJob
from steppe_model.spec.job_affinity import JobRule, all_rules, lineage, required_rules
from steppe_model.state.allocation import Allocation

Hosts = dict[str, int]  # by node id: how many allocations
Allocations = Mapping[JobKey, Mapping[str, Allocation]]
Kind = TypeVar("Kind")


class Subject(Record, frozen=True):
    """A group, as far as rules between jobs tell it from others. Launches of one job are equal."""

    namespace: str
    rules: tuple[JobRule, ...] = ()  # its own
    names: tuple[str, ...] = ()  # those by which constraints name it
    group: str = ""  # if they do
    job_id: str = ""  # if it has allocations, which never count for or against it


class Bond(NamedTuple):
    """A rule that bears on a group."""

    rule: JobRule
    owner: str = ""  # the job that has the rule, if that is the other one

    @property
    def text(self) -> str:
        return f'{self.rule.text} of job "{self.owner}"' if self.owner else self.rule.text

    @property
    def is_binding(self) -> bool:
        """A job is free to go where the jobs that must run with it are not."""
        return not (self.owner and self.rule.attracts)


class Presence(NamedTuple):
    group: str
    stays: bool


def stays(allocation: Allocation) -> bool:
    """Whether others may join it. They keep away from it for longer: until it has ended."""
    return allocation.live and not (allocation.migrate or allocation.next_id)


def standing(allocation: Allocation | None) -> tuple[bool, int] | None:
    """All that can change of an allocation, as these rules see it."""
    if allocation is None or allocation.ended:
        return None
    return stays(allocation), allocation.job_revision


@dataclass
class JobAffinityIndexes:
    allocations: Allocations = field(compare=False, repr=False)  # all, by job
    # The constraints of the versions that have any, by group.
    rules: dict[tuple[str, str, int], dict[str, tuple[JobRule, ...]]] = field(default_factory=dict)
    # The keys of the rest are namespaces and names in rules. These three count versions.
    named: dict[JobKey, int] = field(default_factory=dict)
    namers: dict[JobKey, dict[str, int]] = field(default_factory=dict)  # by their job's id
    constrained: dict[JobKey, dict[str, int]] = field(default_factory=dict)  # by attribute
    hosts: dict[JobKey, dict[Presence, Hosts]] = field(default_factory=dict)  # of the named job
    naming: dict[JobKey, dict[Bond, Hosts]] = field(default_factory=dict)  # of those that name it

    def version(self, old: StoredJob | None, new: StoredJob | None) -> None:
        if old and new and old.job is new.job:
            return
        for stored, step in ((old, -1), (new, 1)):
            if stored and (names := {each.job for each in all_rules(stored.job)}):
                for name in names:
                    self._count_name((stored.job.namespace, name), step)
                    _count_in(self.namers, (stored.job.namespace, name), stored.job.id, step)
                self._count_constraints(stored, step)

    def _count_name(self, name: JobKey, step: int) -> None:
        if name not in self.named and (hosts := self._find_hosts(name)):
            self.hosts[name] = hosts
        count(self.named, name, step)
        if name not in self.named:
            self.hosts.pop(name, None)

    def _count_constraints(self, stored: StoredJob, step: int) -> None:
        job, key = stored.job, (*stored.key, stored.revision)
        by_group = {each.name: rules for each in job.groups if (rules := required_rules(job, each))}
        if not by_group:
            return
        for rule in {each for rules in by_group.values() for each in rules}:
            _count_in(self.constrained, (job.namespace, rule.job), rule.attribute, step)
        self.rules[key] = by_group
        for each in self.allocations.get(job.key, {}).values():
            if each.job_revision == stored.revision:
                self._count_bonds(each, step)
        if step < 0:
            del self.rules[key]

    def allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        if standing(old) == standing(new):
            return
        for each, step in ((old, -1), (new, 1)):
            if each is None or each.ended:
                continue
            for name in ((each.namespace, it) for it in lineage(each.job_id)):
                if name in self.named:
                    _count_host(self.hosts, name, Presence(each.group, stays(each)), each, step)
            self._count_bonds(each, step)

    def _count_bonds(self, allocation: Allocation, step: int) -> None:
        for bond in self._bonds_from(allocation):
            _count_host(self.naming, (allocation.namespace, bond.rule.job), bond, allocation, step)

    def rules_of(self, allocation: Allocation) -> tuple[JobRule, ...]:
        by_group = self.rules.get((*allocation.job_key, allocation.job_revision))
        return by_group.get(allocation.group, ()) if by_group else ()

    def attributes_for(self, allocation: Allocation) -> set[str]:
        """Those by which the allocation opens nodes to other jobs, or closes them."""
        found = {each.attribute for each in self.rules_of(allocation)}
        for name in lineage(allocation.job_id):
            found.update(self.constrained.get((allocation.namespace, name), ()))
        return found

    def subject(self, job: Job, group: Group) -> Subject | None:
        """None if no constraint relates the group to another job."""
        rules, own = required_rules(job, group), lineage(job.id)
        if not (rules or self.constrained):
            return None
        names = tuple(each for each in own if (job.namespace, each) in self.constrained)
        if not (names or any(each.job in own for each in rules)):
            return Subject(job.namespace, rules) if rules else None
        job_id = job.id if job.key in self.allocations else ""
        return Subject(job.namespace, rules, names, group.name, job_id)

    def bonds(
        self, subject: Subject, arriving: Iterable[Allocation] = (), *, leaving: bool = False
    ) -> dict[Bond, Hosts]:
        """Each rule that bears on the group, with the nodes of the job at its other end.

        Others keep away from the `arriving`, but cannot rely on them. With `leaving`, what is on
        its way out still counts as company.
        """
        arriving = [each for each in arriving if each.namespace == subject.namespace]
        found = {
            Bond(rule): self.hosts_of(
                rule,
                (subject.namespace, subject.job_id),
                () if rule.attracts else arriving,
                leaving=leaving,
            )
            for rule in subject.rules
        }
        theirs: dict[Bond, Counter[str]] = {}
        for name in subject.names:
            for bond, hosts in self.naming.get((subject.namespace, name), {}).items():
                theirs[bond] = Counter(hosts)
        own: Iterable[Allocation] = ()
        if any(each.owner == lineage(subject.job_id)[0] for each in theirs):
            own = self.allocations.get((subject.namespace, subject.job_id), {}).values()
        for allocations, step in ((arriving, 1), (own, -1)):
            for each in allocations:
                for bond in self._bonds_from(each):
                    if bond.rule.job in subject.names:
                        theirs.setdefault(bond, Counter())[each.node_id] += step
        for bond in sorted(theirs):
            if bond.rule.group in ("", subject.group) and (hosts := +theirs[bond]):
                found[bond] = hosts
        return found

    def hosts_of(
        self,
        rule: JobRule,
        asker: JobKey,
        arriving: Iterable[Allocation] = (),
        *,
        leaving: bool = False,
    ) -> Hosts:
        """Where the job is that the rule names. The `arriving` are of the asker's namespace."""
        name, must_stay = (asker[0], rule.job), rule.attracts and not leaving
        # A dry run's version is not in the state.
        known = self.hosts.get(name, {}) if name in self.named else self._find_hosts(name)
        found: Counter[str] = Counter()
        for presence, hosts in known.items():
            if rule.group in ("", presence.group) and (presence.stays or not must_stay):
                found.update(hosts)
        found.update(each.node_id for each in arriving if rule.names(each.job_id, each.group))
        if rule.job in lineage(asker[1]):
            for each in self.allocations.get(asker, {}).values():
                is_counted = stays(each) if must_stay else not each.ended
                if is_counted and rule.group in ("", each.group):
                    found[each.node_id] -= 1
        return +found

    def jobs_named(self, namespace: str, name: str) -> list[JobKey]:
        """The job and its launches, of those that have allocations."""
        return [
            key
            for key in self.allocations
            if key[1].startswith(name) and key[0] == namespace and name in lineage(key[1])
        ]

    def _find_hosts(self, name: JobKey) -> dict[Presence, Hosts]:
        found: dict[Presence, Hosts] = {}
        for key in self.jobs_named(*name):
            for each in self.allocations[key].values():
                if not each.ended:
                    _count_in(found, Presence(each.group, stays(each)), each.node_id, 1)
        return found

    def _bonds_from(self, allocation: Allocation) -> Iterator[Bond]:
        for rule in self.rules_of(allocation):
            if stays(allocation) if rule.attracts else not allocation.ended:
                yield Bond(rule, lineage(allocation.job_id)[0])


def _count_in(tallies: dict[Kind, dict[str, int]], kind: Kind, key: str, step: int) -> None:
    tally = tallies.setdefault(kind, {})
    count(tally, key, step)
    if not tally:
        del tallies[kind]


def _count_host(
    table: dict[JobKey, dict[Kind, Hosts]], name: JobKey, kind: Kind, each: Allocation, step: int
) -> None:
    _count_in(table.setdefault(name, {}), kind, each.node_id, step)
    if not table[name]:
        del table[name]
