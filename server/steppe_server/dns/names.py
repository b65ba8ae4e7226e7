"""What a name beneath the domain asks for."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from dns.name import Name

from steppe_model.base import DEFAULT_NAMESPACE

Address = IPv4Address | IPv6Address

_HEX_ADDRESS = re.compile(r"[0-9a-f]{8}|[0-9a-f]{32}")
_ANY_TAG = "_tcp", "_udp"


class ServiceName(NamedTuple):
    """All in lower case. An empty tag or datacenter stands for any."""

    name: str
    namespace: str = DEFAULT_NAMESPACE
    tag: str = ""
    datacenter: str = ""


class EmptyName(NamedTuple):
    """It has no records, but names beneath it may.

    Resolvers ask for such names on their way down, and NXDOMAIN would end their search (RFC 8020).
    """


def meaning_of(relative: Name) -> ServiceName | Address | EmptyName | None:
    """None for a name that cannot exist."""
    labels = [each.decode(errors="replace").lower() for each in relative.labels]
    match labels:
        case [text, "addr"] if _HEX_ADDRESS.fullmatch(text):
            return ip_address(bytes.fromhex(text))
        case [name, tag] if name.startswith("_") and tag.startswith("_"):
            labels.append("service")
    scope: dict[str, str] = {}
    while len(labels) > 1 and labels[-1] in ("ns", "dc") and labels[-1] not in scope:
        kind = labels.pop()
        scope[kind] = labels.pop()
    if not scope and labels[-2:-1] == ["service"] and labels[-1] != "service":
        scope["dc"] = labels.pop()  # the short form, `shop.service.dc1`
    namespace, datacenter = scope.get("ns", DEFAULT_NAMESPACE), scope.get("dc", "")
    match labels:
        case [name, tag, "service"] if name.startswith("_") and tag.startswith("_"):
            return ServiceName(name[1:], namespace, "" if tag in _ANY_TAG else tag[1:], datacenter)
        case [tag, "service"] if tag.startswith("_"):
            return EmptyName()
        case [*tags, name, "service"]:
            return ServiceName(name, namespace, ".".join(tags), datacenter)
        case [] | ["service" | "ns" | "dc"]:
            return EmptyName()
        case [_] if not scope:  # a datacenter, `addr` or `_tcp`
            return EmptyName()
    return None


def name_of(address: Address, domain: Name) -> Name:
    """It holds the address, so it resolves on any agent and even after the instance has gone."""
    return Name((address.packed.hex(), "addr", *domain.labels))
