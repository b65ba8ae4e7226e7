"""Certificates: reading them, reading them again, and the role that each names."""

import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

from steppe_model.errors import InvalidError

# A certificate's role is one of its DNS names. They are Nomad's, so its certificates work here.
ROLE_NAMES = {
    "server": "server.global.nomad",
    "node": "client.global.nomad",
    "operator": "cli.global.nomad",
}
TOKEN_HEADER = "x-steppe-token"


class Tls:
    """One party's identity, and the authority that it trusts."""

    def __init__(self, ca_file: Path, cert_file: Path, key_file: Path) -> None:
        self.ca_file, self.cert_file, self.key_file = ca_file, cert_file, key_file
        self.generation = 0
        self.reload()

    def reload(self) -> None:
        """New connections use the files as they are now. If they are wrong, nothing changes."""
        files = self.ca_file, self.cert_file, self.key_file
        try:
            contents = [each.read_bytes() for each in files]
            self.http_context(verify_clients=False)
        except ssl.SSLError as error:
            raise InvalidError(
                f"{', '.join(map(str, files))} are not an authority, a certificate and its key"
                f" in PEM form ({error.reason or 'unreadable'})"
            ) from None
        except OSError as error:
            raise InvalidError(f"cannot read {error.filename}: {error.strerror}") from None
        self._ca, self._cert, self._key = contents
        self.generation += 1

    def http_context(self, verify_clients: bool) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        context.load_cert_chain(self.cert_file, self.key_file, password="")
        context.verify_mode = ssl.CERT_REQUIRED if verify_clients else ssl.CERT_NONE
        return context

    def dial(self, module: Any, target: str, options: Sequence[tuple[str, Any]]) -> Any:
        """A channel of `grpc` or `grpc.aio` that only a server's certificate can answer."""
        credentials = grpc.ssl_channel_credentials(self._ca, self._key, self._cert)
        role = ("grpc.ssl_target_name_override", ROLE_NAMES["server"])
        return module.secure_channel(target, credentials, (*options, role))

    def server_credentials(self) -> grpc.ServerCredentials:
        served = self.generation

        def configuration() -> Any:
            return grpc.ssl_server_certificate_configuration([(self._key, self._cert)], self._ca)

        def if_reloaded() -> Any:
            nonlocal served
            stale, served = served != self.generation, self.generation
            return configuration() if stale else None

        return grpc.dynamic_ssl_server_credentials(
            configuration(), if_reloaded, require_client_authentication=True
        )


def dial(module: Any, tls: Tls | None, target: str, options: Sequence[tuple[str, Any]]) -> Any:
    return tls.dial(module, target, options) if tls else module.insecure_channel(target, options)


def peer_role(rpc: Any) -> str:
    """The role in the certificate of a call's other end; empty if it names none."""
    names = rpc.auth_context().get("x509_subject_alternative_name", ())
    return next((role for role, name in ROLE_NAMES.items() if name.encode() in names), "")


def token_metadata(token: str) -> tuple[tuple[str, str], ...]:
    if not (token.isascii() and token.isprintable() and len(token) <= 1024):
        raise InvalidError("the token has characters that no token has")
    return ((TOKEN_HEADER, token),) if token else ()
