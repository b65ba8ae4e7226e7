"""Which cluster and namespace a client uses."""

import os
import re
from collections.abc import Sequence

from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.errors import InvalidError

RPC_PORT = 4647
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?", re.ASCII)


def server_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("STEPPE_ADDR") or "127.0.0.1"
    listed = given.split(",") if isinstance(given, str) else given
    addresses = [rpc_address(each.strip()) for each in listed if each.strip()]
    if not addresses:
        raise InvalidError("No server address was given.")
    return addresses


def rpc_address(text: str) -> str:
    """`host` or `host:port` as `host:port`."""
    match = _ADDRESS.fullmatch(text)
    port = int(match["port"] or RPC_PORT) if match else 0
    if not match or not 0 < port < 65_536:
        raise InvalidError(
            f'"{text}" is not a server\'s rpc address; write host:port, as in 127.0.0.1:{RPC_PORT}.'
        )
    return f"{match['host']}:{port}"


def namespace_name(given: str | None) -> str:
    return given or os.environ.get("STEPPE_NAMESPACE") or DEFAULT_NAMESPACE
