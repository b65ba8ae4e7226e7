"""An agent's own certificate: whether it may serve as what the agent is."""

from datetime import UTC, datetime
from pathlib import Path

from steppe_cli.agent.file import AgentFile
from steppe_cli.files import explained
from steppe_model.errors import InvalidError
from steppe_wire.tls import ROLE_NAMES, Tls


def read_tls(file: AgentFile) -> Tls | None:
    block = file.tls
    if not (block.http or block.rpc):
        return None
    check_certificate(file, datetime.now(UTC))
    return Tls(Path(block.ca_file), Path(block.cert_file), Path(block.key_file))


def check_certificate(file: AgentFile, now: datetime) -> None:
    """Otherwise the mistake would show only as handshakes that fail on other hosts."""
    from cryptography import x509  # several megabytes, which an agent without TLS is spared

    path = Path(file.tls.cert_file)
    try:
        with explained(f"read {path}"):
            certificate = x509.load_pem_x509_certificate(path.read_bytes())
        names = [
            name
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value.get_values_for_type(x509.DNSName)
        ]
    except ValueError:
        raise InvalidError(f"{path} is not a certificate in PEM form.") from None
    role = "server" if file.server.enabled else "node"
    # As its peers judge it: the first role that it names.
    named = next((each for each, name in ROLE_NAMES.items() if name in names), "")
    if file.tls.rpc and named != role:
        raise InvalidError(
            f"{path} is not a {role}'s certificate: "
            + (f"its role is {named}." if named else f"it lacks the name {ROLE_NAMES[role]}.")
        )
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if not start <= now <= end:
        raise InvalidError(f"{path} is valid only from {start:%F %R} to {end:%F %R} UTC.")
