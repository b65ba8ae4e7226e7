"""Which cluster and namespace a client uses."""

import os
from collections.abc import Sequence

from steppe_model.base import DEFAULT_NAMESPACE


def server_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("STEPPE_ADDR") or "127.0.0.1"
    listed = given.split(",") if isinstance(given, str) else given
    return [each.strip() for each in listed if each.strip()]


def namespace_name(given: str | None) -> str:
    return given or os.environ.get("STEPPE_NAMESPACE") or DEFAULT_NAMESPACE
