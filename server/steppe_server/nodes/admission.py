"""Decides whether a node that connects is registered: by its cluster, certificate and instance."""

import asyncio

import structlog

from steppe_fsm.commands import ClaimNode, NoteDuplicate, RegisterNode
from steppe_fsm.handlers import identities
from steppe_fsm.handlers.nodes import is_registered
from steppe_model.api.common import Written
from steppe_model.errors import ConflictError, UnavailableError
from steppe_model.levels import without_later_fields
from steppe_model.node_protocol.stream import DUPLICATE, OTHER_CLUSTER, Registration
from steppe_model.state.node import LEVEL_ATTRIBUTE
from steppe_server.access.identity import digest_of
from steppe_server.nodes.relay import Presence, Relay
from steppe_server.state.store import Store

# A holder that is alive, but between two streams, has connected again by then.
RECONNECT_S = 2.5
# One that hangs on a server that is cut off has been let go, and has connected again, by then.
FAIL_OVER_S = 5.0
ASK_EVERY_S = 0.25
LOG_EVERY_S = 60.0
MAX_LOGGED = 100  # distinct refusals in that time

log = structlog.get_logger()


class NodeRefusedError(Exception):
    def __init__(self, refusal: str, advice: str) -> None:
        super().__init__(advice)
        self.refusal = refusal


class NodeAdmission:
    def __init__(self, store: Store, relay: Relay) -> None:
        self._store = store
        self._relay = relay
        self._logged: set[tuple[str, str]] = set()
        self._logged_since = 0.0

    async def must_learn_level(self, registration: Registration) -> bool:
        """Whether it could name its instance, and left it out for fear of an older server."""
        if registration.instance or registration.facts.attributes.get(LEVEL_ATTRIBUTE, "1") == "1":
            return False
        if self._store.state.level < 2:
            await self._store.consensus.read_barrier()
        return self._store.state.level >= 2

    async def admit(self, registration: Registration, serial: str) -> Written:
        """On return the local state is current, and has the node as ready."""
        store, node_id = self._store, registration.node_id
        if registration.cluster_id or registration.instance or node_id in store.state.nodes:
            await store.consensus.read_barrier()
        command = _command(registration)
        self._check_cluster(registration, command.secret_digest)
        if store.state.level < 2 and (registration.cluster_id or registration.instance):
            # At level 1 it would drop whatever this state lacks.
            raise UnavailableError("the servers have not yet reached this node's cluster level")
        is_registered(store.state, command)  # an impostor must not have the holder questioned
        self._check_certificate(registration, serial)
        rival = identities.competing_instance(store.state, node_id, registration.instance)
        if rival is not None and await self._is_alive(node_id, rival):
            raise await self._duplicate(registration)
        return await self._register(command, registration.instance, rival, serial)

    def must_record(self, node_id: str, serial: str) -> bool:
        """True for a stream that was opened before the level rose."""
        state = self._store.state
        is_known = node_id in state.secrets
        return state.level >= 2 and is_known and not identities.has_shown(state, node_id, serial)

    async def update(self, registration: Registration, serial: str) -> None:
        """The node that holds a stream has new facts, or a certificate to record."""
        await self._store.consensus.read_barrier()
        await self._register(_command(registration), registration.instance, None, serial)

    async def _register(
        self, command: RegisterNode, instance: str, silent_holder: str | None, serial: str
    ) -> Written:
        state = self._store.state
        if state.level < 2:  # the node registers again once the level has risen
            command = without_later_fields(command, state.level)
        is_holder = identities.holder(state, command.node_id) == instance
        if (
            is_registered(state, command)
            and is_holder
            and not self.must_record(command.node_id, serial)
        ):
            return Written(state.nodes[command.node_id].modify_index)
        if state.level < 2:
            return await self._store.write(command)
        return await self._store.write(ClaimNode(command, instance, silent_holder, serial))

    def _check_certificate(self, registration: Registration, serial: str) -> None:
        try:
            identities.check_certificate(self._store.state, registration.node_id, serial)
        except ConflictError as error:
            self._refuse(registration, "certificate", str(error))
            raise  # as a plain error, which nodes of every release log and try again after

    def _check_cluster(self, registration: Registration, digest: bytes) -> None:
        theirs = registration.cluster_id
        if identities.belongs(self._store.state, theirs, registration.node_id, digest):
            return
        advice = (
            f"the node belongs to cluster {theirs}, not to this one. If the servers have lost"
            " their data, bring back their disks or run `steppe operator snapshot restore FILE`."
            f" If that cluster is gone for good, run `steppe operator adopt-nodes {theirs}`;"
            " its nodes then stop their tasks"
        )
        raise self._refuse(registration, OTHER_CLUSTER, advice)

    async def _is_alive(self, node_id: str, holder: str) -> bool:
        """Raises UnavailableError if it cannot tell."""
        clock = asyncio.get_running_loop().time
        began = clock()
        while True:
            presence = await self._relay.presence(node_id)
            state = self._store.state
            if identities.holder(state, node_id) != holder:
                raise UnavailableError(f"another agent has just registered as node {node_id}")
            if presence is Presence.ANSWERS:
                return True
            wait_s = RECONNECT_S if presence is Presence.ABSENT else FAIL_OVER_S
            if clock() - began >= wait_s or state.nodes[node_id].status != "ready":
                break
            await asyncio.sleep(ASK_EVERY_S)
        if presence is Presence.UNKNOWN:
            raise UnavailableError(f"cannot tell whether another agent runs as node {node_id}")
        return False

    async def _duplicate(self, registration: Registration) -> NodeRefusedError:
        store, name, address = self._store, registration.facts.name, registration.http_address
        node = store.state.nodes[registration.node_id]
        advice = (
            f'another agent, "{node.facts.name}", already runs with this node\'s id, so one data'
            " directory is a copy of the other. Start the second on an empty data directory"
        )
        refused = self._refuse(registration, DUPLICATE, advice)
        event = identities.duplicate_event(name, address)
        if not identities.has_recent_event(node, event, store.now()):
            await store.write(NoteDuplicate(node.id, name, address))
        return refused

    def _refuse(self, registration: Registration, refusal: str, advice: str) -> NodeRefusedError:
        now = asyncio.get_running_loop().time()
        if now - self._logged_since >= LOG_EVERY_S:
            self._logged, self._logged_since = set(), now
        subject = refusal, registration.node_id
        if subject not in self._logged and len(self._logged) < MAX_LOGGED:
            self._logged.add(subject)
            log.error(
                f"refused a node: {advice}",
                node=registration.node_id,
                name=registration.facts.name,
                address=registration.http_address,
            )
        return NodeRefusedError(refusal, advice)


def _command(registration: Registration) -> RegisterNode:
    return RegisterNode(
        registration.node_id,
        digest_of(registration.secret),
        registration.facts,
        registration.http_address,
    )
