"""Rules between jobs: checking a plan against them again, and having system jobs follow."""

from collections.abc import Iterable, Iterator

from steppe_fsm.codec.plan_encoding import placements_of
from steppe_fsm.commands import ApplyPlan
from steppe_fsm.handlers import batch
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.job_affinity import Bond, Subject, standing
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.spec.job import StoredJob
from steppe_model.spec.job_affinity import lineage, required_rules
from steppe_model.state.allocation import Allocation
from steppe_model.state.node_values import resolve


def refusal(state: State, command: ApplyPlan, stored: StoredJob) -> str | None:
    """The other job may have come or gone since the plan was made. Nothing of it happens then."""
    index = state.indexes.job_affinity
    if not index.constrained:
        return None
    wanted: dict[tuple[int, str], set[str]] = {}
    for placement in placements_of(command):
        new = placement.allocation
        wanted.setdefault((new.job_revision, new.group), set()).add(new.node_id)
    checks = list(_updated_nodes(state, command, stored))
    for (revision, name), node_ids in wanted.items():
        version = state.versions.get((*stored.key, revision))
        group = version.job.group(name) if version else None
        if version and group and (subject := index.subject(version.job, group)):
            checks.append((subject, node_ids))
    for subject, node_ids in checks:
        for bond, hosts in index.bonds(subject, leaving=True).items():
            if bond.is_binding and _breaks(state, bond, hosts, node_ids):
                return f"the constraint {bond.text} no longer holds"
    return None


def _updated_nodes(
    state: State, command: ApplyPlan, stored: StoredJob
) -> Iterator[tuple[Subject, set[str]]]:
    """Where an update in place gives running allocations a `not_with_job` that they lacked."""
    index, job = state.indexes.job_affinity, stored.job
    by_group = index.rules.get((*stored.key, stored.revision))
    if not by_group:
        return
    node_ids: dict[Subject, set[str]] = {}
    for update in command.plan.updates:
        each = state.allocs.get(update.alloc_id)
        if each is None or not each.live or batch.forbids_retries(job, job.group(each.group)):
            continue
        for rule in by_group.get(each.group, ()):
            if not (rule.attracts or rule in index.rules_of(each)):
                subject = Subject(job.namespace, (rule,), job_id=job.id)
                node_ids.setdefault(subject, set()).add(each.node_id)
    yield from node_ids.items()


def _breaks(state: State, bond: Bond, hosts: Iterable[str], node_ids: Iterable[str]) -> bool:
    def values(ids: Iterable[str]) -> set[str | None]:
        nodes = (state.nodes[each] for each in ids if each in state.nodes)
        return {resolve(bond.rule.attribute, each) for each in nodes} - {None}

    taken, wanted = values(hosts), values(node_ids)
    return not wanted <= taken if bond.rule.attracts else not wanted.isdisjoint(taken)


def settle(tx: Transaction, changed: Iterable[tuple[Allocation | None, Allocation]]) -> None:
    """Evaluate the system jobs whose nodes depend on where these allocations of one job are."""
    state, index = tx.state, tx.state.indexes.job_affinity
    moved = [(old, new) for old, new in changed if standing(old) != standing(new)]
    if not moved:
        return
    namespace, job_id = moved[0][1].job_key
    rules = {rule for pair in moved for each in pair if each for rule in index.rules_of(each)}
    avoided = {each.job for each in rules if not each.attracts}
    names = {each for each in lineage(job_id) if (namespace, each) in index.constrained}
    if not (avoided or names):
        return
    for key in sorted(state.indexes.system_jobs):
        stored = state.jobs[key]
        if (
            key[0] != namespace
            or key[1] == job_id
            or (stored.parent_id and stored.status == "dead")
        ):
            continue
        job = stored.job
        named = {rule.job for group in job.groups for rule in required_rules(job, group)}
        if named & names or not avoided.isdisjoint(lineage(job.id)):
            trigger(tx, key, "node-update")
