"""Which cluster and namespace a client uses."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.errors import InvalidError
from steppe_wire.tls import Tls

File = str | os.PathLike[str] | None


def server_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("STEPPE_ADDR") or "127.0.0.1"
    listed = given.split(",") if isinstance(given, str) else given
    return [each.strip() for each in listed if each.strip()]


def namespace_name(given: str | None, default: str = DEFAULT_NAMESPACE) -> str:
    return given or os.environ.get("STEPPE_NAMESPACE") or default


def access_token(given: str | None) -> str:
    return (os.environ.get("STEPPE_TOKEN", "") if given is None else given).strip()


def certificates(ca_cert: File, client_cert: File, client_key: File) -> Tls | None:
    given = {
        "STEPPE_CACERT": ca_cert,
        "STEPPE_CLIENT_CERT": client_cert,
        "STEPPE_CLIENT_KEY": client_key,
    }
    files = {name: file or os.environ.get(name) for name, file in given.items()}
    paths = [Path(file) for file in files.values() if file]
    if paths and len(paths) < len(files):
        missing = " and ".join(name for name, file in files.items() if not file)
        raise InvalidError(f"TLS needs the authority, a certificate and its key; set {missing}.")
    if not paths:
        return None
    tls = Tls(*paths)
    tls.check_dates(datetime.now(UTC))
    return tls
