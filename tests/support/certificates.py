"""A throwaway certificate authority, independent of the one that `steppe cluster init` makes."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from steppe_wire.tls import ROLE_NAMES, Tls

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.ca_file = folder / "ca.pem"
        self.ca_file.write_bytes(self._sign("ca", self._key, x509.BasicConstraints(True, 0)))

    def _sign(self, name, key, extension):
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            named("ca"),
            named(name),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        return (
            builder.add_extension(extension, False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(PEM)
        )

    def issue(self, role, stem=None):
        key, stem = ec.generate_private_key(ec.SECP256R1()), stem or role
        names = [x509.DNSName(ROLE_NAMES[role]), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        cert_file, key_file = self.folder / f"{stem}.pem", self.folder / f"{stem}-key.pem"
        cert_file.write_bytes(self._sign(role, key, x509.SubjectAlternativeName(names)))
        key_file.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return Tls(self.ca_file, cert_file, key_file)
