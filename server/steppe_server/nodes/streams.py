"""What one server still owes each node that is connected to it."""

import asyncio
from collections import deque
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from steppe_fsm.handlers import batch
from steppe_fsm.handlers.identities import takeover_index
from steppe_fsm.store.indexes import version_key
from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import Duration
from steppe_model.errors import OverloadedError, SteppeError, UnavailableError
from steppe_model.node_protocol.calls import NodeCall
from steppe_model.node_protocol.stream import Gang, ToNode
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import NodeFacts
from steppe_server.nodes.gangs import Gangs
from steppe_server.nodes.offers import Offers
from steppe_server.pacing import BatchLimiter

MAX_STREAMS = 50_000
MAX_WAITING_CALLS = 256
ALLOCATIONS_AT_ONCE = 200
VERSIONS_AT_ONCE = 8
GANGS_AT_ONCE = 8
MESSAGES_AT_ONCE = 32
MAX_UNANSWERED = 100_000  # allocations that a node has asked about and not yet heard of

# By a batch allocation that is stopping: the replacements that are withheld, and their nodes.
Replacements = dict[str, dict[str, str]]


class NodeStream:
    """It keeps ids, not messages, so a slow node costs no more than its allocations' ids."""

    def __init__(
        self, node_id: str, instance: str, state: State, ttl: Duration, offers: Offers | None
    ) -> None:
        self.node_id = node_id
        self.instance = instance
        self.facts: NodeFacts | None = None  # the latest that this stream has registered
        self.ttl = ttl  # what the node is told
        self.leader_ttl = ttl  # what the leader is told: the node may still keep to the ttl before
        self.heard_at = asyncio.get_running_loop().time()
        self.has_updates = asyncio.Event()
        self.error: SteppeError | None = None
        self.offers = offers  # while it takes them, the node hears of no allocation
        listed = [] if offers else state.indexes.allocs_by_node.members(node_id)
        self._changed = dict.fromkeys(sorted(listed))
        self._withheld: list[str] = []  # until a restore is settled
        self.replacements: Replacements = {}  # all of a server's streams share one
        self.gangs = Gangs()  # likewise
        self._calls: deque[tuple[str, NodeCall]] = deque()
        self._acknowledged = 0
        self._servers: tuple[str, ...] = ()
        self._listed = False
        self.has_updates.set()

    def mark(self, alloc_id: str) -> None:
        if not self.offers:
            self._changed[alloc_id] = None
            self.has_updates.set()

    def release_withheld(self) -> None:
        withheld, self._withheld = self._withheld, []
        for alloc_id in withheld:
            self.mark(alloc_id)

    def answer_for(self, alloc_ids: Sequence[str]) -> None:
        """The node hears of each: the allocation if it is the node's, or else its removal."""
        if len(self._changed) > MAX_UNANSWERED:
            raise OverloadedError(f"{MAX_UNANSWERED} answers already wait for this node")
        for alloc_id in alloc_ids:
            self.mark(alloc_id)

    def acknowledge(self, sequence: int) -> None:
        self._acknowledged = sequence
        self.has_updates.set()

    def ask(self, call_id: str, call: NodeCall) -> None:
        if len(self._calls) >= MAX_WAITING_CALLS:
            raise OverloadedError(f"{MAX_WAITING_CALLS} calls already wait for this node")
        self._calls.append((call_id, call))
        self.has_updates.set()

    def end(self, error: SteppeError) -> None:
        self.error = self.error or error
        self.has_updates.set()

    def end_if_overwritten(self, stored: NodeFacts) -> None:
        """A write from the node's earlier stream can commit after this one has registered."""
        if self.facts is not None and stored != self.facts:
            self.end(UnavailableError("the servers have older facts; the node must register again"))

    def end_if_undelivered(self, delivery: "asyncio.Future[SteppeError | None]") -> None:
        """The node must not go on believing that the leader knows it is alive."""
        if error := delivery.result():
            self.end(UnavailableError(f"the leader did not hear this node's heartbeat: {error}"))

    def next_message(self, state: State, servers: tuple[str, ...]) -> ToNode:
        allocations, removed, versions = [], [], {}
        gangs: dict[str, Gang] = {}
        for alloc_id in list(islice(self._changed, ALLOCATIONS_AT_ONCE)):
            del self._changed[alloc_id]
            allocation = state.allocs.get(alloc_id)
            if allocation and state.cluster.restore and self._may_be_done(state, allocation):
                self._withheld.append(alloc_id)
            elif allocation and (awaited := self._awaited_by(state, allocation)):
                self.replacements.setdefault(awaited.id, {})[alloc_id] = self.node_id
            elif allocation and allocation.node_id == self.node_id:
                allocations.append(replace(allocation, metrics=None, score=None))
                versions[version_key(allocation)] = state.version_of(allocation)
                is_member = allocation.gang_id and allocation.live
                if is_member and (gang := self.gangs.of(state, allocation)):
                    gangs[gang.id] = gang
                if len(versions) == VERSIONS_AT_ONCE or len(gangs) == GANGS_AT_ONCE:
                    break
            else:
                removed.append(alloc_id)
        call_id, call = self._calls.popleft() if self._calls else ("", None)
        message = ToNode(
            acknowledged=self._acknowledged,
            heartbeat_interval=self.ttl,
            servers=servers if servers != self._servers else (),
            jobs=tuple(replace(each, source=None, scaling_events=()) for each in versions.values()),
            allocations=tuple(allocations),
            removed=tuple(removed),
            complete=not (self._listed or self._changed),
            call_id=call_id,
            call=call,
            level=state.level if state.level > 1 else 0,
            cluster_id=state.cluster.id,
            takeover_index=takeover_index(state, self.node_id) if allocations else 0,
            gangs=tuple(gangs.values()),
        )
        self._servers = servers
        self._listed = self._listed or message.complete
        if not (self._changed or self._calls):
            self.has_updates.clear()
        return message

    def _may_be_done(self, state: State, allocation: Allocation) -> bool:
        """Another node may yet tell of this work's success. A node starts no task of an allocation
        that it has not heard of, and stops none; one without an instance would stop it."""
        is_batch = state.version_of(allocation).job.runs_to_completion
        return is_batch and allocation.live and bool(self.instance)

    def _awaited_by(self, state: State, allocation: Allocation) -> Allocation | None:
        """If that one succeeds, the entry which says so also stops this one."""
        may_wait = self.instance and allocation.node_id == self.node_id
        return batch.awaited_predecessor(state, allocation) if may_wait else None


class NodeStreams(dict[str, NodeStream]):
    """By node id. One entry can wake thousands, so their messages take turns."""

    def __init__(self) -> None:
        super().__init__()
        self.sending = BatchLimiter(MESSAGES_AT_ONCE)
        self.receiving = BatchLimiter(MESSAGES_AT_ONCE)
        self._replacements: Replacements = {}
        self._gangs = Gangs()

    def add(self, stream: NodeStream) -> None:
        if older := self.get(stream.node_id):
            older.end(UnavailableError("the node has connected again"))
        elif len(self) >= MAX_STREAMS:
            raise OverloadedError(f"this server already holds {MAX_STREAMS} nodes' streams")
        self[stream.node_id] = stream
        stream.replacements, stream.gangs = self._replacements, self._gangs

    def discard(self, stream: NodeStream) -> None:
        if self.get(stream.node_id) is stream:
            del self[stream.node_id]

    def observe(self, changes: Sequence[Change]) -> None:
        if not self:
            self._replacements.clear()
            return
        for table, key, old, new in changes:
            if table == "allocs":
                stream = self.get((new or old).node_id)
                if stream and (new is None or new.desire_index == new.modify_index):
                    stream.mark(key)
                if key in self._replacements and not (new and batch.is_stopping(new)):
                    self._release_replacements(key)
            elif table == "nodes" and key in self and (new is None or new.status != "ready"):
                self[key].end(UnavailableError("the node was given up and must register again"))
            elif table == "nodes" and key in self and new.facts_index == new.modify_index:
                self[key].end_if_overwritten(new.facts)
            elif table == "clusters" and not new.restore:
                for each in self.values():
                    each.release_withheld()
            elif table == "secrets" and key in self and new and new.instance != self[key].instance:
                self.pop(key).end(UnavailableError("another agent has taken over this node's id"))

    def _release_replacements(self, stopped_id: str) -> None:
        for alloc_id, node_id in self._replacements.pop(stopped_id).items():
            if stream := self.get(node_id):
                stream.mark(alloc_id)

    def end_all(self, why: str) -> None:
        self._replacements.clear()
        for stream in self.values():
            stream.end(UnavailableError(why))
