"""The addresses on which a node hands out ports. Nothing is sent to find them."""

import ipaddress
import socket
from pathlib import Path

import psutil

from steppe_client.config import HostNetworkConfig, NodeConfig
from steppe_model.errors import InvalidError, suggestion
from steppe_model.node import HostNetwork


def read_networks(config: NodeConfig) -> tuple[HostNetwork, ...]:
    """The default network first."""
    interface = config.network_interface or default_interface(Path("/proc/net/route").read_text())
    wanted = {"default": HostNetworkConfig("default", interface=interface)}
    wanted |= {network.name: network for network in config.host_networks}
    return tuple(map(_find, wanted.values()))


def default_interface(table: str) -> str:
    """From the kernel's IPv4 routes. One that only refuses traffic has "*" for its interface."""
    routes = [line.split() for line in table.splitlines()[1:] if not line.startswith("*")]
    defaults = [(int(route[6]), route[0]) for route in routes if route[1] == route[7] == "0" * 8]
    return min(defaults)[1] if defaults else "lo"


def _find(wanted: HostNetworkConfig) -> HostNetwork:
    interfaces = psutil.net_if_addrs()
    if wanted.interface and wanted.interface not in interfaces:
        hint = suggestion(wanted.interface, interfaces)
        raise InvalidError(f'this machine has no network interface "{wanted.interface}"{hint}')
    try:
        within = ipaddress.ip_network(wanted.cidr, strict=False) if wanted.cidr else None
    except ValueError as error:
        raise InvalidError(f'host network "{wanted.name}": {error}') from None
    for family in (socket.AF_INET, socket.AF_INET6):
        for device in [wanted.interface] if wanted.interface else sorted(interfaces):
            for entry in (entry for entry in interfaces[device] if entry.family == family):
                address = ipaddress.ip_address(entry.address)
                if not address.is_link_local and (within is None or address in within):
                    return HostNetwork(name=wanted.name, device=device, address=entry.address)
    place = " and ".join(filter(None, (wanted.interface, wanted.cidr)))
    raise InvalidError(f'network "{wanted.name}" has no address that matches {place}')
