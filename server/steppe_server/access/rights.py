"""What a set of permissions allows."""

from collections.abc import Iterable

from steppe_model.acl import Permission
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.errors import DeniedError
from steppe_server.access.policy_text import DENY


def _matches(pattern: str, name: str) -> bool:
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == name
    if not name.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        if (found := name.find(part, position)) < 0:
            return False
        position = found + len(part)
    return name[position:].endswith(rest[-1])


def closest_patterns(patterns: Iterable[str], name: str) -> set[str]:
    """The patterns that spell out the most of the name. The name itself beats them all."""
    spelt = {
        each: len(each) - each.count("*") + (each == name)
        for each in patterns
        if _matches(each, name)
    }
    return {each for each, letters in spelt.items() if letters == max(spelt.values())}


class Rights:
    """Of the rules that match a name only the closest count, and among those a deny wins."""

    def __init__(
        self, who: str, permissions: Iterable[Permission] = (), manager: bool = False
    ) -> None:
        self.who = who
        self.manager = manager
        self._by_kind: dict[str, list[Permission]] = {}
        for each in permissions:
            self._by_kind.setdefault(each.kind, []).append(each)
        self._known: dict[tuple[str, str], frozenset[str]] = {}

    def capabilities(self, kind: str, name: str = "") -> frozenset[str]:
        if (kind, name) not in self._known:
            rules = self._by_kind.get(kind, [])
            closest = closest_patterns((each.pattern for each in rules), name)
            found = {c for each in rules if each.pattern in closest for c in each.capabilities}
            self._known[kind, name] = frozenset({DENY} if DENY in found else found)
        return self._known[kind, name]

    def allows(self, kind: str, name: str, *any_of: str) -> bool:
        return self.manager or not self.capabilities(kind, name).isdisjoint(any_of)

    def allows_somewhere(self, kind: str, *any_of: str) -> bool:
        rules = self._by_kind.get(kind, [])
        return self.manager or any(set(any_of) & set(each.capabilities) for each in rules)

    def knows_namespace(self, name: str) -> bool:
        rules = self._by_kind.get("namespace", [])
        ruled = any(_matches(each.pattern, name) for each in rules)
        return self.manager or (ruled and DENY not in self.capabilities("namespace", name))

    def allows_variable(self, namespace: str, path: str, capability: str) -> bool:
        if self.manager or not self.knows_namespace(namespace):
            return self.manager
        scopes = closest_patterns((each.pattern for each in self._by_kind["namespace"]), namespace)
        rules = [each for each in self._by_kind.get("variables", []) if each.pattern in scopes]
        closest = closest_patterns((each.path for each in rules), path)
        found = {c for each in rules if each.path in closest for c in each.capabilities}
        return capability in found and DENY not in found

    def require(self, kind: str, name: str, *any_of: str) -> None:
        """For all namespaces, one is enough: the operation leaves out the others."""
        everywhere = kind == "namespace" and name == ALL_NAMESPACES
        allowed = (
            self.allows_somewhere(kind, *any_of) if everywhere else self.allows(kind, name, *any_of)
        )
        self.insist(allowed, f'{any_of[0]} on {kind} "{name}"' if name else f"{kind}:{any_of[0]}")

    def insist(self, allowed: bool, needed: str) -> None:
        if not allowed:
            # The stock CLI and python-nomad look for the first two words.
            raise DeniedError(f"Permission denied: this needs {needed}, which {self.who} lacks")
