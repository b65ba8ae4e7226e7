"""The `filter` expressions of Nomad's list routes."""

from steppe_server.http.filters.evaluate import Filter

__all__ = ["Filter"]
