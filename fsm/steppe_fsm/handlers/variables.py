"""Variables, with check-and-set and locks."""

from msgspec.structs import replace

from steppe_fsm import arguments
from steppe_fsm.commands import MakeKey, Reseal, Result, WriteVariable
from steppe_fsm.handlers import quotas
from steppe_fsm.store.lookup import require
from steppe_fsm.store.state import BuiltInKey
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.variables import VariableResponse
from steppe_model.base import Timestamp
from steppe_model.errors import NotFoundError
from steppe_model.state.cluster import Variable, VariableLock


def write(tx: Transaction, command: WriteVariable) -> Result:
    """The result leaves out the items, since it is kept for retries."""
    request, table = command.request, tx.state.variables
    wanted = request.variable
    require(tx.state.namespaces, wanted.namespace, "namespace")
    key = wanted.namespace, wanted.path
    old = table.get(key)
    if old is None and request.action in ("renew", "release"):
        raise NotFoundError(f'variable "{wanted.path}" not found')
    if _conflicts(request, old, tx.now):
        return Result(variable=VariableResponse(conflict=True, index=tx.index))
    if request.action == "delete":
        if old:
            tx.delete(table, key)
        return Result(variable=VariableResponse(index=tx.index))

    new = old or Variable(*key, create_time=tx.now, create_index=tx.index)
    if request.action == "put" or (request.action == "acquire" and (wanted.items or wanted.sealed)):
        new = replace(new, items=wanted.items, sealed=wanted.sealed)
    if request.action == "acquire":
        lock = wanted.lock or VariableLock()
        new = replace(new, lock=replace(lock, id=tx.new_id(), expires=tx.now + lock.ttl))
    elif request.action == "release":
        new = replace(new, lock=None)
    if request.action == "renew":
        assert new.lock is not None
        new = replace(new, lock=replace(new.lock, expires=tx.now + new.lock.ttl))
    else:
        new = replace(new, modify_time=tx.now, modify_index=tx.index)
    quotas.check_variable(tx.state, old, new)
    tx.put(table, new)
    return Result(variable=VariableResponse(replace(new, items={}, sealed=b""), index=tx.index))


def _conflicts(request: arguments.WriteVariable, old: Variable | None, now: Timestamp) -> bool:
    if request.check_index not in (None, old.modify_index if old else 0):
        return True
    held, shown = old.lock if old else None, request.variable.lock
    if held is None:
        return request.action in ("renew", "release") or bool(shown and shown.id)
    is_holder = shown is not None and shown.id == held.id and now < held.expires
    return request.action == "acquire" or not is_holder


def locked_until(variable: Variable) -> Timestamp:
    return variable.lock.expires + variable.lock.delay if variable.lock else 0


def unlock(tx: Transaction, variable: Variable) -> None:
    tx.put(
        tx.state.variables, replace(variable, lock=None, modify_time=tx.now, modify_index=tx.index)
    )


def make_key(tx: Transaction, command: MakeKey) -> None:
    if not tx.state.keys:
        tx.put(tx.state.keys, BuiltInKey(command.id, command.key))


def reseal(tx: Transaction, command: Reseal) -> None:
    """Its items are the same, so its index stays, and no template or check-and-set notices."""
    old = tx.state.variables.get(command.key)
    if old and (old.modify_index, old.modify_time) == (command.modify_index, command.modify_time):
        tx.put(tx.state.variables, replace(old, items={}, sealed=command.sealed))
