"""What a node must know of a gang. It is derived, or the log would hold it for each member."""

from steppe_fsm.handlers.gang_start import members_of
from steppe_fsm.store.state import State
from steppe_model.node_protocol.stream import Gang
from steppe_model.state.allocation import MASTER_PORT, Allocation

MAX_REMEMBERED = 64


class Gangs:
    """All of a gang's nodes ask at about the same time, so the latest answers are kept."""

    def __init__(self) -> None:
        self._known: dict[str, Gang] = {}

    def of(self, state: State, member: Allocation) -> Gang | None:
        """None if the gang is no longer whole, and so cannot start."""
        gang = self._known.get(member.gang_id) or _describe(state, member)
        if gang:
            self._known[gang.id] = gang
            if len(self._known) > MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
        return gang


def _describe(state: State, member: Allocation) -> Gang | None:
    members = members_of(state, member)
    if not members:
        return None
    port = next((each for each in members[0].grant.ports if each.label == MASTER_PORT), None)
    others = [_address_of(state, each.node_id) for each in members[1:]]
    if port is None or not all(others):
        return None
    return Gang(member.gang_id, (port.host_ip, *others), port.value)


def _address_of(state: State, node_id: str) -> str:
    node = state.nodes.get(node_id)
    return node.facts.networks[0].address if node and node.facts.networks else ""
