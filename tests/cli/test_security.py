"""An agent with TLS and ACLs, through the command and the SDK."""

import json
import signal
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import steppe
from steppe_server.access.keyring import new_key
from steppe_wire.tls import ROLE_NAMES
from tests.cli.helpers import QuickCluster, job_text, offline, one_sentence
from tests.support.cluster import Agent
from tests.support.waiting import until

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self._write("ca", self.key, x509.BasicConstraints(ca=True, path_length=None), days=1)

    def issue(self, role, name="", days=1):
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.DNSName(ROLE_NAMES[role])])
        self._write(name or role, key, names, days)
        return self.files(name or role)

    def files(self, name):
        return self.folder / "ca.pem", self.folder / f"{name}.pem", self.folder / f"{name}.key"

    def _write(self, name, key, extension, days):
        now = datetime.now(UTC)
        certificate = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=2),
            not_valid_after=now + timedelta(days=days),
        ).add_extension(extension, critical=False)
        _, certificate_file, key_file = self.files(name)
        certificate_file.write_bytes(certificate.sign(self.key, hashes.SHA256()).public_bytes(PEM))
        form = serialization.PrivateFormat.PKCS8
        key_file.write_bytes(key.private_bytes(PEM, form, serialization.NoEncryption()))


def secured(files):
    ca, certificate, key = files
    return f"""
        tls {{
          http      = true
          rpc       = true
          ca_file   = "{ca}"
          cert_file = "{certificate}"
          key_file  = "{key}"
        }}
        acl {{ enabled = true }}"""


@pytest.mark.parametrize(
    ("role", "days", "message"),
    [
        ("node", 1, "not a server's certificate: its role is node"),
        ("server", -1, "valid only from"),
    ],
)
def test_an_unfit_certificate_stops_the_agent_at_once(tmp_path, role, days, message):
    files = Authority(tmp_path).issue(role, days=days)
    agent = Agent("a", tmp_path).configure(secured(files), dev=True)
    assert message in one_sentence(offline("agent", "-dev", "-config", agent.config, rc=1))


def test_half_a_tls_setting_is_refused(tmp_path):
    assert "STEPPE_CLIENT_KEY" in one_sentence(offline("job", "status", "-ca-cert", "a", rc=1))


def test_tokens_policies_and_reloading(tmp_path):
    authority = Authority(tmp_path)
    ca, certificate, key = authority.issue("operator")
    (tmp_path / "keys").write_text(new_key())
    text = secured(authority.issue("server"))
    text += f'\nserver {{ encryption_key_file = "{tmp_path}/keys" }}'
    with QuickCluster(tmp_path) as cluster:
        agent = Agent("dev", tmp_path).configure(text, dev=True).start()
        cluster.servers.append(agent)
        until(lambda: "agent started" in agent.log, "the agent")

        def cli(token, *words, **options):
            tls = (f"-ca-cert={ca}", f"-client-cert={certificate}", f"-client-key={key}")
            return cluster.cli(*words, f"-token={token}", *tls, **options)

        one_sentence(cluster.cli("acl", "bootstrap", rc=1))
        root = json.loads(cli("", "acl", "bootstrap", "-json").stdout)["SecretID"]
        assert "Permission denied" in one_sentence(cli("", "job", "status", rc=1))
        rules = 'namespace "default" { policy = "write" }'
        cli(root, "acl", "policy", "apply", "deploy", "-", stdin=rules)
        assert rules in cli(root, "acl", "policy", "info", "deploy").stdout
        created = cli(root, "acl", "token", "create", "-policy=deploy", "-ttl=1h", "-json")
        secret, accessor = (json.loads(created.stdout)[k] for k in ("SecretID", "AccessorID"))
        cli(root, "acl", "token", "update", "-name=ci", accessor)
        own = json.loads(cli(secret, "acl", "token", "self", "-json").stdout)
        assert (own["Name"], own["Policies"]) == ("ci", ["deploy"])
        assert secret not in cli(root, "acl", "token", "list").stdout
        batch = job_text("hello", kind="batch", script="echo hi")
        assert cli(secret, "job", "run", "-wait", "-", stdin=batch).stdout == "hi\n"
        cli(secret, "node", "status", rc=1)

        files = {"ca_cert": ca, "client_cert": certificate, "client_key": key}
        with steppe.Client(agent.rpc, token=secret, **files) as client:
            assert client.get_job("hello").status == "dead"
            cli(root, "acl", "token", "delete", accessor)
            with pytest.raises(steppe.DeniedError):
                client.get_job("hello")

        def served():
            return ssl.get_server_certificate(("127.0.0.1", agent.http_port))

        before = served()
        authority.issue("node", name="server")
        agent.process.send_signal(signal.SIGHUP)
        until(lambda: "kept the earlier certificates" in agent.log, "the refusal")
        assert served() == before
        renewed = authority.issue("server")[1].read_text()
        agent.process.send_signal(signal.SIGHUP)
        until(lambda: served() == renewed, "the new certificate")
        cli(root, "job", "status", "hello")
        assert root not in agent.log
