"""Which quotas a caller may see."""

from steppe_fsm.store.state import State
from steppe_model.state.quota import Quota
from steppe_server.access.policy_text import DENY
from steppe_server.access.rights import Rights


def visible_quotas(rights: Rights, state: State) -> dict[str, Quota]:
    """Whoever may use a namespace may see what limits it."""
    if rights.allows("quota", "", "read"):
        return state.quotas
    if DENY in rights.capabilities("quota"):
        return {}
    return {
        name: state.quotas[name]
        for name, namespaces in state.indexes.quotas.namespaces.items()
        if any(map(rights.knows_namespace, namespaces))
    }
