"""Namespaces, node pools and the scheduler's configuration."""

from msgspec.structs import replace

from steppe_fsm.commands import (
    DeleteNamespace,
    DeleteNodePool,
    PutNamespace,
    PutNodePool,
    SetSchedulerConfig,
)
from steppe_fsm.handlers import fair_share, gc, results
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.lookup import find, require
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import ALL_POOLS, DEFAULT_NAMESPACE, DEFAULT_POOL
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.spec.job import StoredJob
from steppe_model.state.cluster import Guarantee, HostAccess, Namespace


def put_namespace(tx: Transaction, command: PutNamespace) -> None:
    """A client that knows nothing of the restrictions must not lift them by leaving them out."""
    wanted = command.namespace
    if wanted.quota:
        require(tx.state.quotas, wanted.quota, "quota")
    blank = Namespace(
        create_index=tx.index, host_access=HostAccess() if command.confines_new else None
    )
    old = tx.state.namespaces.get(wanted.name, blank)
    guarantee = wanted.guarantee or old.guarantee
    namespace = replace(
        wanted,
        quota=old.quota if wanted.quota is None else wanted.quota or None,
        weight=wanted.weight or old.weight,
        guarantee=None if guarantee == Guarantee() else guarantee,
        capabilities=wanted.capabilities or old.capabilities,
        host_access=wanted.host_access or old.host_access,
        create_index=old.create_index,
        modify_index=tx.index,
    )
    tx.put(tx.state.namespaces, namespace)


def confine_unused_default(tx: Transaction) -> None:
    """In a cluster that has never had a job, `default` is as new as any other namespace."""
    state, default = tx.state, tx.state.namespaces[DEFAULT_NAMESPACE]
    if state.level >= 2 and not state.jobs.index and default.host_access is None:
        tx.put(state.namespaces, replace(default, host_access=HostAccess(), modify_index=tx.index))


def jobs_deleted_with(state: State, name: str) -> list[StoredJob]:
    """Refuses a namespace that may not be deleted."""
    find(state.namespaces, name, "namespace")
    if name == DEFAULT_NAMESPACE:
        raise InvalidError("the default namespace cannot be deleted")
    jobs = [state.jobs[key] for key in sorted(state.jobs) if key[0] == name]
    for stored in jobs:
        if not gc.is_terminal(state, stored):
            raise ConflictError(f'namespace "{name}" has the non-terminal job "{stored.job.id}"')
    if any(namespace == name for namespace, _ in state.variables):
        raise ConflictError(f'namespace "{name}" has variables; purge them first')
    return jobs


def delete_namespace(tx: Transaction, command: DeleteNamespace) -> None:
    for stored in jobs_deleted_with(tx.state, command.name):
        gc.delete_job(tx, stored)
    for key in [key for key in tx.state.collected_jobs if key[0] == command.name]:
        tx.delete(tx.state.collected_jobs, key)
    results.forget_namespace(tx, command.name)
    fair_share.forget(tx, command.name)
    tx.delete(tx.state.namespaces, command.name)


def put_pool(tx: Transaction, command: PutNodePool) -> None:
    _refuse_built_in(command.pool.name)
    old = tx.state.pools.get(command.pool.name)
    created = old.create_index if old else tx.index
    tx.put(tx.state.pools, replace(command.pool, create_index=created, modify_index=tx.index))


def delete_pool(tx: Transaction, command: DeleteNodePool) -> None:
    state, name = tx.state, command.name
    find(state.pools, name, "node pool")
    _refuse_built_in(name)
    if any(pool == name for pool, _ in state.indexes.datacenters):
        raise ConflictError(f'node pool "{name}" has nodes')
    if any(each.job.node_pool == name and each.status != "dead" for each in state.jobs.values()):
        raise ConflictError(f'node pool "{name}" has non-terminal jobs')
    tx.delete(state.pools, name)


def _refuse_built_in(name: str) -> None:
    if name in (ALL_POOLS, DEFAULT_POOL):
        raise InvalidError(f'node pool "{name}" is built in and cannot be changed')


def set_scheduler_config(tx: Transaction, command: SetSchedulerConfig) -> None:
    request, state = command.request, tx.state
    old = state.scheduler_config
    if request.check_index not in (None, old.modify_index):
        raise ConflictError(
            f"the scheduler configuration is at index {old.modify_index}, not {request.check_index}"
        )
    tx.put(
        state.settings,
        replace(request.config, create_index=old.create_index, modify_index=tx.index),
    )
    if state.level >= 2:
        return  # the leader finds the blocked evaluations that preemption now makes room for
    for key in sorted(state.indexes.open_evals):
        if any(each.status == "blocked" for each in state.open_evals(key)):
            trigger(tx, key, "queued-allocs")
