"""Keeps a server's keys in step with the state and with the other servers.

A server that lacks a key that some variable needs neither serves nor leads. It goes on replicating
and voting, so the others keep their majority.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import structlog
from msgspec.structs import replace

from steppe_fsm.commands import MakeKey
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.api import cluster, variables
from steppe_model.api.method import DelegatingApi, Method
from steppe_model.errors import (
    ConflictError,
    InvalidError,
    SteppeError,
    UnavailableError,
)
from steppe_model.state.cluster import Variable
from steppe_server.keys.key_file import KEY_BYTES, KEYS_TAG, held_keys, id_of, read_keys
from steppe_server.keys.keyring import Keyring, has_items, key_id_of, sealing_key
from steppe_server.nodes.streams import NodeStreams
from steppe_server.raft.interface import Member
from steppe_server.state.store import Store

RETRY_S = 0.25
PROBE_S = 1.0
NAMED_VARIABLES = 10
CLEAR = ""  # in place of a key's id

# If a key is lost for good, the way out is to delete what it sealed or to restore a snapshot.
_ALWAYS_SERVED = (cluster.METRICS, cluster.MONITOR, cluster.SAVE, cluster.RESTORE, variables.LIST)

log = structlog.get_logger()


class KeyManager:
    def __init__(
        self,
        path: Path | None,
        store: Store,
        streams: NodeStreams,
        peer: Callable[[str], DelegatingApi],
    ) -> None:
        self._path, self._store, self._streams, self._peer = path, store, streams, peer
        self._keyring = Keyring(read_keys(path) if path else ())
        self._in_use: Counter[str] = Counter()  # variables, by the id of their key
        self.missing: list[str] = []
        self._changed = asyncio.Event()
        self._term: int | None = None
        self._on_leadership: Callable[[int | None], None] = lambda term: None
        self.on_reload: Callable[[], None] = lambda: None
        self.on_health: list[Callable[[bool], Awaitable[None]]] = []

    @property
    def ids(self) -> list[str]:
        return self._keyring.ids

    def reload(self) -> None:
        if self._path is None:
            return
        keyring = Keyring(read_keys(self._path))
        if dropped := [key for key in self.ids if key in self._in_use and key not in keyring.ids]:
            raise InvalidError(
                f"{self._path} lacks the key {', '.join(dropped)}, which variables still need"
            )
        self._keyring = keyring
        self._update_missing()
        self.on_reload()

    def open(self, variable: Variable) -> Variable:
        return self._keyring_with(key_id_of(variable)).open(variable)

    async def seal(self, variable: Variable) -> Variable:
        if variable.items:
            if self.ids:  # a server that lags might choose a key that the others have retired
                await self._store.consensus.read_barrier()
            key_id = sealing_key(self.ids, self._others(), self._in_use) or await self._built_in()
            if key_id:
                return self._sealed(variable, key_id)
        return replace(variable, sealed=b"")

    def _sealed(self, variable: Variable, key_id: str) -> Variable:
        """The store draws from the system, except in the simulator, which must replay."""
        return self._keyring_with(key_id).seal(variable, key_id, self._store.rng.randbytes)

    def _others(self) -> list[list[str] | None]:
        consensus = self._store.consensus
        return [held_keys(each.tags) for each in consensus.members if each.id != consensus.me.id]

    def _keyring_with(self, key_id: str) -> Keyring:
        built_in = self._store.state.keys.get(key_id)
        return Keyring([built_in.key]) if built_in else self._keyring

    async def _built_in(self) -> str:
        """Its id. There is none while a server of the first release could not open with it."""
        store = self._store
        if store.state.level < 2:
            await store.consensus.read_barrier()
            await store.levels.catch_up()
        if store.state.level >= 2 and not store.state.keys:
            key = store.rng.randbytes(KEY_BYTES)
            await store.write(MakeKey(id_of(key), key))
        return next(iter(store.state.keys), CLEAR)

    async def resealing_plan(self) -> tuple[str, set[str]]:
        """The key that variables should move to, and those in use that they should leave.

        They leave the clear for any key, and the built-in key once every server has a key file.
        """
        others = self._others()
        shared = (key for key in self.ids if all(key in (held or ()) for held in others))
        from_file = next(shared, None)
        weak = {CLEAR, *self._store.state.keys} if from_file else {CLEAR}
        weaker = self._in_use.keys() & weak
        if not weaker:
            return CLEAR, weaker
        return from_file or await self._built_in(), weaker

    def resealed(self, variable: Variable, key_id: str) -> bytes:
        return self._sealed(self.open(variable), key_id).sealed

    def check_restorable(self, restored: State) -> None:
        """Refuses a snapshot that would take a server out of service."""
        consensus = self._store.consensus
        needed = {key_id_of(each) for each in restored.variables.values() if each.sealed}
        needed -= {*restored.keys, *self._store.state.keys}
        held = {each.name: held_keys(each.tags) for each in consensus.members}
        held[consensus.me.name] = self.ids
        lacking = {name: needed - set(ids) for name, ids in held.items() if ids is not None}
        if absent := sorted(set().union(*lacking.values())):
            servers = ", ".join(sorted(name for name, ids in lacking.items() if ids))
            raise ConflictError(
                f"the snapshot's variables need the key {', '.join(absent)}, which these servers"
                f" lack: {servers}. Nothing was restored. Add it to each one's encryption_key_file"
                " (an earlier key is in authority/retired.keys) and reload. If it is lost for good,"
                " give -without-keys, and then purge those variables"
            )

    def admit(self, method: Method[Any, Any], request: object) -> None:
        """The refusal sends callers, nodes included, on to another server."""
        if not self.missing or method in _ALWAYS_SERVED:
            return
        if isinstance(request, variables.WriteVariableRequest) and request.action == "delete":
            return
        raise UnavailableError(self._unavailable_reason())

    def on_leadership(self, listener: Callable[[int | None], None]) -> None:
        """As the consensus has it, but a server that lacks a key does no leader's duties."""

        def on_term(term: int | None) -> None:
            self._term = term
            listener(None if self.missing else term)

        self._on_leadership = listener
        self._store.consensus.on_leadership(on_term)

    def observe(self, changes: Sequence[Change]) -> None:
        for table, _, old, new in changes:
            if table == "variables":
                if old and has_items(old):
                    self._in_use -= Counter([key_id_of(old)])
                if new and has_items(new):
                    self._in_use[key_id_of(new)] += 1
                self._update_missing()

    def recount(self) -> None:
        stored = self._store.state.variables.values()
        self._in_use = Counter(key_id_of(each) for each in stored if has_items(each))
        self._update_missing()

    async def run(self) -> None:
        reported: list[str] = []
        while True:
            if not self.missing and not reported:
                await self._changed.wait()
            self._changed.clear()
            if self.missing and self._term is not None:
                await self._hand_over()
            if self.missing and self.missing != reported:
                # Replaying an old log passes through variables whose key is rightly gone.
                with contextlib.suppress(SteppeError):
                    await self._store.consensus.read_barrier()
            if self.missing != reported:
                reported = self.missing
                await self._report()
            await asyncio.sleep(RETRY_S)

    def _update_missing(self) -> None:
        held = {CLEAR, *self.ids, *self._store.state.keys}
        before, self.missing = self.missing, sorted(self._in_use.keys() - held)
        if bool(before) != bool(self.missing):
            self._changed.set()
            self._on_leadership(None if self.missing else self._term)
            if self.missing:
                self._streams.end_all(self._unavailable_reason())

    def _unavailable_reason(self) -> str:
        return (
            f"server {self._store.consensus.me.name} lacks the key {', '.join(self.missing)}, "
            "which variables need, so it does not serve; add the key to its encryption_key_file"
        )

    async def _report(self) -> None:
        if self.missing:
            stored = self._store.state.variables.values()
            closed = (each for each in stored if each.sealed and key_id_of(each) in self.missing)
            names = [f"{each.path}@{each.namespace}" for each in islice(closed, NAMED_VARIABLES)]
            log.error(self._unavailable_reason(), variables=names)
        else:
            log.info("this server has every key that variables need, and serves again")
        for listener in self.on_health:
            await listener(not self.missing)

    async def _hand_over(self) -> None:
        consensus = self._store.consensus
        others = [each for each in consensus.members if each.voter and each.id != consensus.me.id]
        for member in others:
            with contextlib.suppress(SteppeError, TimeoutError):
                if await self._can_lead(member) and self._term is not None:
                    await consensus.transfer_leadership(member.id)
                    return

    async def _can_lead(self, member: Member) -> bool:
        """Writes pause during a transfer, so none is tried to a server that is down."""
        held = held_keys(member.tags)
        needed = self._in_use.keys() - {CLEAR, *self._store.state.keys}
        if held is not None and not needed <= set(held):
            return False
        async with asyncio.timeout(PROBE_S):
            status = await self._peer(member.address).call(cluster.STATUS, cluster.StatusRequest())
        return status.server_id == member.id


def publish_keys(keys: KeyManager, tags: dict[str, str], announce: Callable[[], None]) -> None:
    """Keep the ids of this server's keys in its tags, which Raft's configuration spreads."""

    def publish() -> None:
        tags[KEYS_TAG] = " ".join(keys.ids)
        announce()

    keys.on_reload = publish
    publish()
