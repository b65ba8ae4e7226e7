"""Placement's answers to the reconciler."""

from collections import Counter

from steppe_model.allocation import Allocation
from steppe_model.job import Job, StoredJob
from steppe_scheduler import balance, crowding
from steppe_scheduler.balance import Cell, Shares
from steppe_scheduler.filtering.screening import screen
from steppe_scheduler.fitting.context import Context
from steppe_scheduler.needs import BALANCE, Limit, Needs, limits_of

Staying = dict[str, list[Allocation]]


class ColumnFleet:
    """Serves one evaluation. `matches` may be asked only within its first slice."""

    def __init__(self, context: Context, newest: Job) -> None:
        self._context = context
        self._newest = newest
        self._needs: dict[tuple[int, str], Needs] = {}
        self._denied: dict[int, dict[str, dict[str, Limit]]] = {}
        self._matching: dict[tuple[int, str], list[bool]] = {}

    def needs(self, version: StoredJob, group: str) -> Needs:
        key = version.revision, group
        if key not in self._needs:
            config = self._context.state.scheduler_config
            self._needs[key] = Needs(version, group, self._newest, config)
        return self._needs[key]

    def denied(self, version: StoredJob, group: str) -> dict[str, Limit]:
        """The nodes that a system job's limits keep the group off, by id."""
        job = version.job
        if not (job.runs_on_every_node and self.needs(version, group).limits):
            return {}
        if version.revision not in self._denied:
            groups = {
                each.name: self.needs(version, each.name) for each in job.groups if each.count
            }
            self._denied[version.revision] = crowding.denied_nodes(self._context, version, groups)
        return self._denied[version.revision].get(group, {})

    def matches(self, version: StoredJob, group: str, node_id: str) -> bool:
        key, columns = (version.revision, group), self._context.columns
        if key not in self._matching:
            rules = self.needs(version, group).requirements.lasting
            mask = columns.passing(rules)
            mask[[columns.row_of[each] for each in self.denied(version, group)]] = False
            self._matching[key] = mask.tolist()
        row = columns.row_of.get(node_id)
        return row is not None and self._matching[key][row]

    def candidates(self, version: StoredJob, group: str) -> list[str]:
        columns = self._context.columns
        rows = screen(columns, self.needs(version, group).requirements).rows
        denied = self.denied(version, group)
        return [id for row in rows.tolist() if (id := columns.nodes[row].id) not in denied]

    def surplus(self, version: StoredJob, staying: Staying) -> list[Allocation]:
        job = version.job
        limits = {group.name: limits_of(job, group) for group in job.groups}
        if not any(limits.values()) or not any(staying.values()):
            return []
        nodes = self._context.state.nodes
        placed = {name: [a for a in staying.get(name, ()) if a.node_id in nodes] for name in limits}
        crowded = crowding.crowded(self._context.state, version.revision, placed, limits)
        gone = {each.id for each in crowded}
        rest = {name: [a for a in kept if a.id not in gone] for name, kept in placed.items()}
        scopes = [each.group for own in limits.values() for each in own if each.operator == BALANCE]
        return crowded + (self._unbalanced(version, rest, scopes) if scopes else [])

    def _unbalanced(
        self, version: StoredJob, staying: Staying, scopes: list[str | None]
    ) -> list[Allocation]:
        job, state = version.job, self._context.state
        names = balance.datacenters_of(state, job)
        counts = {each.name: each.count for each in job.groups}
        slots = {scope: Shares.of(counts, scope, names).slots({}) for scope in scopes}
        wanted = {name: count for name, count in counts.items() if None in slots or name in slots}
        held: dict[Cell, list[Allocation]] = {(g, name): [] for g in wanted for name in names}
        room: dict[Cell, int] = {}
        for group in wanted:
            for each in staying[group]:
                # One in a datacenter that the job has left is replaced whatever its count.
                held.get((group, state.nodes[each.node_id].facts.datacenter), []).append(each)
            on_nodes = Counter(each.node_id for each in staying[group])
            more = balance.room_by_datacenter(self._context, self.needs(version, group), on_nodes)
            room.update({(group, name): more.get(name, 0) for name in names})
        stages = [
            {c: sum(a.job_revision == version.revision for a in kept) for c, kept in held.items()},
            {cell: len(kept) for cell, kept in held.items()},
        ]
        if None in slots and len(wanted) > 1 and not job.runs_to_completion:
            # One group makes way where that is the only place for another.
            stages.append({cell: len(kept) + room[cell] for cell, kept in held.items()})
        allowed = balance.allot(wanted, slots, balance.roomiest_first(names, room), stages)
        return [each for cell, kept in held.items() for each in kept[allowed[cell] :]]
