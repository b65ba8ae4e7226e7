"""One server's control plane: the operations, and the leader's duties while it leads."""

import asyncio
from collections.abc import Callable
from random import Random

import structlog

from steppe_fsm.machine import Machine
from steppe_fsm.store.table import Change
from steppe_model.api.method import DelegatingApi
from steppe_model.base import SECOND
from steppe_model.errors import UnavailableError
from steppe_scheduler.scheduler import Scheduler
from steppe_server.access.certificates import Revocations
from steppe_server.access.identity import Caller
from steppe_server.access.open_calls import OpenCalls
from steppe_server.config import LeaderConfig
from steppe_server.gateway import Gateway, RequestLimiter
from steppe_server.history.database import Database
from steppe_server.history.history import History
from steppe_server.keys.manager import KeyManager
from steppe_server.keys.resealing import Resealer
from steppe_server.leader.leadership import Leadership
from steppe_server.leader.restore_hold import RestoreHold
from steppe_server.metrics import Metrics
from steppe_server.nodes import heartbeats
from steppe_server.nodes.admission import NodeAdmission
from steppe_server.nodes.meter import Meter
from steppe_server.nodes.relay import Relay
from steppe_server.nodes.streams import NodeStreams
from steppe_server.operations.registry import Context
from steppe_server.pacing import Pacer
from steppe_server.raft.interface import Consensus
from steppe_server.results.blobs import Blobs
from steppe_server.results.disk import Disk
from steppe_server.results.room import Room
from steppe_server.results.upkeep import Upkeep
from steppe_server.state.event_log import EventLog
from steppe_server.state.store import Clock, Store

RESUME_S = 1.0
LEADER_CHECK_S = 0.25
MAX_LEADERLESS_S = 3.0  # without a leader; longer than an election takes

log = structlog.get_logger()


class ControlPlane(Gateway):
    """An Api with no sockets of its own. `peer` reaches another server by its rpc address.

    Build it before the consensus starts, so that it hears of every change and every term.
    """

    def __init__(
        self,
        machine: Machine,
        consensus: Consensus,
        config: LeaderConfig,
        clock: Clock,
        rng: Random,
        peer: Callable[[str], DelegatingApi],
        result_disk: Disk,
        history_database: Database | None = None,
    ) -> None:
        store = self.store = Store(machine, consensus, clock, rng)
        streams = NodeStreams()
        relay = Relay(store, streams, peer)
        self._config = config
        self.keys = KeyManager(config.encryption_key_file, store, streams, peer)
        self._resealer = Resealer(store, self.keys)
        self.revocations = Revocations(lambda: store.state)
        self.metrics = Metrics(lambda: store.state)
        self.history = History(store, config, history_database) if history_database else None
        self.blobs = Blobs(store, config.results, result_disk, peer)
        self.upkeep = Upkeep(store, self.blobs)
        self.room = Room(store, self.blobs)
        context = Context(
            store=store,
            scheduler=Scheduler(store.state),
            pacer=Pacer(),
            events=EventLog(),
            streams=streams,
            heartbeats=heartbeats.HeartbeatBatcher(store, config),
            relay=relay,
            meter=Meter(consensus, streams, relay),
            node_admission=NodeAdmission(store, relay),
            peer=peer,
            config=config,
            keys=self.keys,
            revocations=self.revocations,
            node_calls=OpenCalls("tokens", "policies", "roles"),
            metrics=self.metrics,
            history=self.history,
            blobs=self.blobs,
        )
        limiter = RequestLimiter()
        super().__init__(context, limiter, Caller())
        self.metrics.gauges |= {
            "leader": ("1 on the leader", lambda: bool(self.leadership or self._hold)),
            "has_leader": ("1 while a leader is known", lambda: consensus.leader is not None),
            "voters": ("Voting servers", lambda: sum(1 for m in consensus.members if m.voter)),
            "missing_keys": ("Keys for variables that it lacks", lambda: len(self.keys.missing)),
            "broker_depth": (
                "Jobs that wait for a worker",
                lambda: self.leadership.broker.depth if self.leadership else 0,
            ),
            "results_bytes": ("Of results and uploads on its disk", lambda: result_disk.used),
            "results_pending": (
                "Results that only their nodes have",
                lambda: store.state.result_indexes.pending,
            ),
            "results_missing_copies": ("Copies that it lacks", lambda: len(self.upkeep.missing)),
            "node_streams": ("Nodes connected to this server", lambda: len(streams)),
            "blocking_queries": ("Reads that wait for a change", lambda: store.watchers.count),
            "waiting_requests": ("Requests not yet started", lambda: limiter.waiting),
        }
        if history := self.history:
            meaning = "Stretches of the log whose history it lacks"
            self.metrics.gauges["history_gaps"] = meaning, lambda: len(history.recorder.gaps)
        self._term: int | None = None
        self.leadership: Leadership | None = None
        self._hold: RestoreHold | None = None
        self._leading: asyncio.Task[None] | None = None
        self._background: list[asyncio.Task[None]] = []
        machine.on_changes, machine.on_restore = self._observe, self._restored
        self.keys.on_leadership(self._on_leadership)
        consensus.serve_as_leader(heartbeats.METHOD, self._receive_heartbeats)

    def start(self) -> None:
        if self.history:
            self.history.start()
        loops = (
            self._context.heartbeats.run(),
            self._resend_heartbeats_to_new_leaders(),
            self._end_streams_if_leaderless(),
            self.store.levels.run(),
            self.keys.run(),
            self._resealer.run(),
            self.upkeep.keep_repairing(),
            self.upkeep.keep_sweeping(),
            self.room.run(),
        )
        self._background = [asyncio.create_task(each) for each in loops]

    async def stop(self) -> None:
        tasks = [*self._background, *filter(None, [self._leading])]
        self._on_leadership(None)
        self._context.streams.end_all("this server is stopping")
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self.blobs.bucket:
            self.blobs.bucket.close()

    def _observe(self, changes: list[Change]) -> None:
        context = self._context
        self.keys.observe(changes)
        self.revocations.calls.observe(changes)
        context.node_calls.observe(changes)
        self.store.watchers.notify(changes)
        context.events.append(self.store.state.index, changes)
        context.streams.observe(changes)
        if self.history:
            self.history.recorder.observe(changes)
        try:
            context.scheduler.observe(changes)
            if self.leadership:
                self.leadership.observe(changes)
            elif self._hold:
                self._hold.observe(changes)
        except Exception:  # these are caches; an error here would stop every server in turn
            log.exception("the scheduler lost track of the state and starts again from it")
            self._rebuild()

    def _restored(self, by_operator: bool) -> None:
        if self.history:
            self.history.recorder.restored(by_operator)
        self.keys.recount()
        self.revocations.calls.check_all()
        self._context.node_calls.check_all()
        self.store.watchers.wake_all()
        self._context.events.restart(self.store.state.index)
        self._context.streams.end_all("the server's state was replaced by a snapshot")
        self._rebuild()

    def _rebuild(self) -> None:
        self._context.scheduler = Scheduler(self.store.state)
        self._on_leadership(self._term)

    def _on_leadership(self, term: int | None) -> None:
        if self._leading:
            self._leading.cancel()
        self._term, self.leadership, self._hold = term, None, None
        self._leading = None if term is None else asyncio.create_task(self._run_as_leader(term))

    async def _run_as_leader(self, term: int) -> None:
        context = self._context
        while self._leading is asyncio.current_task():
            try:
                if restore := self.store.state.cluster.restore:
                    self._hold = RestoreHold(self.store, self._config, term, restore)
                    await self._hold.run()
                    self._hold = None
                context.scheduler = Scheduler(self.store.state)  # with no reservations left over
                self.leadership = Leadership(
                    self.store,
                    self._config,
                    context.scheduler,
                    context.pacer,
                    self.metrics,
                    context.meter.measure_in_turns,
                    term,
                )
                await self.leadership.run()
            except* UnavailableError:
                log.info("the leader's duties paused: it cannot commit", term=term)
            except* Exception:
                log.exception("the leader's duties failed and start again", term=term)
            if self._leading is asyncio.current_task():
                self.leadership = self._hold = None
                await asyncio.sleep(RESUME_S)

    async def _receive_heartbeats(self, payload: bytes) -> bytes:
        # Duties that start later give every node a full allowance.
        if duties := self.leadership or self._hold:
            duties.liveness.record_heartbeats(heartbeats.decode_batch(payload).items())
        return b""

    async def _resend_heartbeats_to_new_leaders(self) -> None:
        """A new leader allows each node minutes; tell it what this server knows better."""
        context, known = self._context, None
        while True:
            await asyncio.sleep(LEADER_CHECK_S)
            leader = self.store.consensus.leader
            if leader and leader.id != known:
                now = asyncio.get_running_loop().time()
                for stream in context.streams.values():
                    if now - stream.heard_at < stream.leader_ttl / SECOND:
                        context.heartbeats.add(stream.node_id, stream.leader_ttl)
            known = leader.id if leader else None

    async def _end_streams_if_leaderless(self) -> None:
        """Otherwise its nodes hear of no new work until their next heartbeat, minutes away."""
        leaderless_s = 0.0
        while True:
            await asyncio.sleep(LEADER_CHECK_S)
            leaderless_s = 0.0 if self.store.consensus.leader else leaderless_s + LEADER_CHECK_S
            if leaderless_s >= MAX_LEADERLESS_S:
                self._context.streams.end_all("this server has lost touch with the leader")
