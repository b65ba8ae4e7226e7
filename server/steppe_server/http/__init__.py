"""Nomad's HTTP API, as a translation of the operations that gRPC offers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steppe_server.http.call import AgentInfo
    from steppe_server.http.server import HttpServer

__all__ = ["AgentInfo", "HttpServer"]


def __getattr__(name: str) -> object:
    """The command line prints `shapes` too, and should not wait for aiohttp to load."""
    if name not in __all__:
        raise AttributeError(name)
    from steppe_server.http import server

    return getattr(server, name)
