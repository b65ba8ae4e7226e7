"""One server's handle on the cluster: `Consensus`, on pysyncobj."""

import asyncio
import io
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence

import msgspec

from steppe_model.errors import InvalidError, SteppeError, UnavailableError
from steppe_server.raft import snapshots
from steppe_server.raft.applier import Applier, RestoreChunk
from steppe_server.raft.config import RaftConfig
from steppe_server.raft.core.configuration import MAX_MEMBERS
from steppe_server.raft.core.log import COMMAND, RESTORE
from steppe_server.raft.forwarding import Forwarder, deadline
from steppe_server.raft.interface import MAX_COMMAND_BYTES, Member, NotLeaderError, StateMachine
from steppe_server.raft.membership.changes import CHOOSE_TRANSFEREE, REMOVE, TRANSFER, Membership
from steppe_server.raft.membership.joining import Joiner, draw_id
from steppe_server.raft.replica import Replica
from steppe_server.raft.storage import snapshot_file
from steppe_server.raft.storage.directory import (
    EMPTY_SNAPSHOT,
    Storage,
    disk_failure,
    snapshot_name,
)
from steppe_server.raft.storage.disk import Disk
from steppe_server.raft.transport.network import Network
from steppe_server.raft.transport.peer_transport import Handler

_PROPOSE, _READ, _RESTORE = "raft.propose", "raft.read", "raft.restore"
_decode_outcome = msgspec.msgpack.Decoder(tuple[int, bytes]).decode


class RaftNode:
    """Build it on the running loop. That reads the directory; `start` is the first to write."""

    def __init__(
        self,
        config: RaftConfig,
        machine: StateMachine,
        disk: Disk,
        network: Network,
        rng: random.Random,
    ) -> None:
        if not 0 <= config.bootstrap_expect <= MAX_MEMBERS:
            raise InvalidError(f"bootstrap_expect must be between 0 and {MAX_MEMBERS}.")
        self._config, self._rng = config, rng
        try:
            self._storage = Storage(disk, config.segment_bytes, draw_id(rng))
        except OSError as error:
            raise disk_failure(error) from None
        self._log = self._storage.log
        self._listeners: list[Callable[[int | None], None]] = []
        self._applier = Applier(machine, self._log)
        self.replica = Replica(config, self._storage, self._applier, network, rng, self._announce)
        self._forwarder = Forwarder(self.replica)
        self._membership = Membership(self.replica, self._forwarder)
        self._joiner = Joiner(self.replica, self._forwarder, rng)
        self._snapshots = snapshots.Snapshots(self.replica)
        self._next_read: asyncio.Future[int | SteppeError] | None = None
        self._reading = False
        self._forwarder.serve(_PROPOSE, self._serve_propose)
        self._forwarder.serve(_READ, self._serve_read)
        self._forwarder.serve(_RESTORE, self._serve_restore)

    async def start(self) -> None:
        """Load the snapshot and begin. It does not wait for a leader."""
        storage = self._storage
        try:
            if storage.head is not EMPTY_SNAPSHOT:
                await snapshots.verify_stored(storage)
                with storage.read_snapshot(snapshot_name(storage.head.log_index)) as reader:
                    self._applier.load(reader)
            await storage.prepare()
        except OSError as error:
            raise disk_failure(error) from None
        self.replica.start()
        self.replica.spawn(self._joiner.run())
        self.replica.spawn(self._membership.promote_learners())

    async def stop(self) -> None:
        await self.replica.stop()
        await self._storage.disk.close()

    async def wait_failed(self) -> SteppeError:
        """Completes when the server must exit. From then on it says and applies nothing."""
        await self.replica.failed.wait()
        assert self.replica.failure is not None
        return self.replica.failure

    @property
    def me(self) -> Member:
        return self._joiner.me

    @property
    def leader(self) -> Member | None:
        leader = self.replica.engine.leader_id
        if not self.replica.running or leader is None:
            return None
        if leader == self.replica.engine.id:
            return self.me
        member = self._log.configuration.get(leader)
        return member and member._replace(address=self.replica.transport.address_of(leader))

    @property
    def members(self) -> Sequence[Member]:
        return self._log.configuration.members

    def stats(self) -> dict[str, int]:
        return {
            "term": self._log.state.term,
            "commit_index": self._log.commit,
            "applied_index": self._applier.applied,
            "last_index": self._log.last_index,
            "snapshot_index": self._storage.head.log_index,
        }

    def on_leadership(self, listener: Callable[[int | None], None]) -> None:
        self._listeners.append(listener)
        if self.replica.ready_term is not None:
            listener(self.replica.ready_term)

    async def propose(self, command: bytes) -> bytes:
        _check_size(command)
        return await self._commit_through_leader(_PROPOSE, command)

    async def propose_as_leader(self, command: bytes, term: int) -> bytes:
        _check_size(command)
        await self._until_writable()
        if not self.replica.leads_in(term):
            raise NotLeaderError(f"Server {self._config.name} no longer leads in term {term}.")
        return (await self.replica.commit(COMMAND + command))[1]

    async def read_barrier(self) -> None:
        replica = self.replica
        if replica.ready_term is not None and replica.leads_in(replica.ready_term):
            # A learner may have applied, and shown, what is committed but not yet applied here.
            if (
                len(self._log.configuration.voters) == 1
                and self._applier.applied == self._log.commit
            ):
                return  # nobody can depose it
        elif not replica.running:
            raise UnavailableError("This server is not running.")
        async with deadline(self._config.request_timeout_s):
            # Readers share a request, but never one that began before they did.
            if self._next_read is None:
                self._next_read = asyncio.get_running_loop().create_future()
            batch = self._next_read
            if not self._reading:
                self._reading = True
                replica.spawn(self._ask_for_read_indexes())
            index = await asyncio.shield(batch)
            if isinstance(index, SteppeError):
                raise type(index)(*index.args)
            await replica.wait_applied(index)

    def serve_as_leader(self, method: str, handler: Handler) -> None:
        self._forwarder.serve(method, handler)

    async def call_leader(self, method: str, payload: bytes) -> bytes:
        """If the leader changes before it answers, the next one is asked."""
        timeout = self._config.request_timeout_s
        async with deadline(timeout):
            return await self._forwarder.call(method, payload, timeout / 4)

    def serve_members(self, method: str, handler: Handler) -> None:
        self.replica.transport.serve(method, handler)

    async def call_member(
        self, member_id: str, method: str, payload: bytes, takes_s: float = 0.0
    ) -> bytes:
        timeout = self._config.request_timeout_s / 4 + takes_s
        return await self.replica.transport.call(method, payload, timeout, member_id)

    def before_compaction(self, hook: Callable[[int], Awaitable[None]]) -> None:
        self._snapshots.before_compaction.append(hook)

    async def remove_member(self, member_id: str) -> None:
        await self.call_leader(REMOVE, member_id.encode())

    async def transfer_leadership(self, member_id: str = "") -> None:
        # Once the transferee is named, asking again after the change of leader is harmless.
        transferee = await self.call_leader(CHOOSE_TRANSFEREE, member_id.encode())
        await self.call_leader(TRANSFER, transferee)

    def save_snapshot(self) -> Iterator[bytes]:
        return self._applier.capture()[1]

    async def restore_snapshot(self, content: bytes) -> None:
        with snapshot_file.refusing_damage("The file"):
            await snapshots.verify(snapshot_file.Reader(io.BytesIO(content), "The file"))
        restore_id, size = draw_id(self._rng), self._config.batch_bytes
        for number, start in enumerate(range(0, len(content), size)):
            end = start + size
            chunk = RestoreChunk(restore_id, number, end >= len(content), content[start:end])
            refusal = await self._commit_through_leader(_RESTORE, msgspec.msgpack.encode(chunk))
            if refusal:
                raise InvalidError(refusal.decode())

    def _announce(self, term: int | None) -> None:
        for listener in self._listeners:
            listener(term)

    async def _commit_through_leader(self, method: str, payload: bytes) -> bytes:
        async with deadline(self._config.request_timeout_s):
            timeout = 3 * self._config.election_timeout_s
            index, result = _decode_outcome(await self._forwarder.call(method, payload, timeout))
            await self.replica.wait_applied(index)
            return result

    async def _until_writable(self) -> None:
        while not self._membership.accepting_writes.is_set():
            await self._membership.accepting_writes.wait()

    async def _ask_for_read_indexes(self) -> None:
        batch = None
        try:
            while batch := self._next_read:
                self._next_read = None
                try:
                    async with deadline(self._config.request_timeout_s):
                        timeout = self._config.election_timeout_s
                        batch.set_result(int(await self._forwarder.call(_READ, b"", timeout)))
                except SteppeError as error:
                    batch.set_result(error)
        finally:
            self._reading = False
            for unanswered in (batch, self._next_read):
                if unanswered and not unanswered.done():
                    unanswered.set_result(UnavailableError("This server is shutting down."))

    async def _serve_propose(self, command: bytes) -> bytes:
        _check_size(command)
        await self._until_writable()
        return msgspec.msgpack.encode(await self.replica.commit(COMMAND + command))

    async def _serve_read(self, _: bytes) -> bytes:
        return b"%d" % await self.replica.read_index()

    async def _serve_restore(self, payload: bytes) -> bytes:
        _check_size(payload)
        replica, chunk = self.replica, msgspec.msgpack.decode(payload, type=RestoreChunk)
        if not chunk.is_last or self._applier.has_restored(chunk.restore_id):
            await self._until_writable()
            return msgspec.msgpack.encode(await replica.commit(RESTORE + payload))
        async with self._membership.pausing_writes():
            term = replica.engine.term
            try:
                return msgspec.msgpack.encode(await replica.commit(RESTORE + payload))
            finally:
                # What the leader's duties planned against the old state must not reach the new.
                if replica.leads_in(term):
                    replica.engine.renew_term()
                    replica.wake()


def _check_size(command: bytes) -> None:
    if len(command) > MAX_COMMAND_BYTES:
        raise InvalidError(f"A single change is limited to {MAX_COMMAND_BYTES >> 20} MiB.")
