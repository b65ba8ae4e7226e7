"""An agent with TLS and ACLs, through the CLI and the SDK."""

import json
import signal
import ssl
from datetime import UTC, datetime, timedelta

import pytest

import steppe
from steppe_cli.agent.certificate import check_certificate
from steppe_cli.agent.file import AgentFile
from steppe_jobspec.agent_file import read_agent_files
from steppe_model.errors import InvalidError
from steppe_server.keys.key_file import new_key
from tests.cli.helpers import QuickCluster, job_text, offline, one_sentence
from tests.support.certificates import Authority
from tests.support.cluster import Agent
from tests.support.waiting import until


def files_of(tls):
    return tls.ca_file, tls.cert_file, tls.key_file


def secured(tls):
    ca, certificate, key = files_of(tls)
    return f"""
        tls {{
          http      = true
          rpc       = true
          ca_file   = "{ca}"
          cert_file = "{certificate}"
          key_file  = "{key}"
        }}
        acl {{ enabled = true }}"""


def test_a_certificate_of_another_role_stops_the_agent_at_once(tmp_path):
    agent = Agent("a", tmp_path).configure(secured(Authority(tmp_path).issue("node")), dev=True)
    refusal = one_sentence(offline("agent", "-dev", "-config", agent.config, rc=1))
    assert "not a server's certificate: its role is node" in refusal


def test_an_expired_certificate_is_refused(tmp_path):
    agent = Agent("a", tmp_path).configure(secured(Authority(tmp_path).issue("node")))
    file, now = read_agent_files([agent.config], AgentFile), datetime.now(UTC)
    check_certificate(file, now)
    with pytest.raises(InvalidError, match="valid only from"):
        check_certificate(file, now + timedelta(days=2))


def test_half_a_tls_setting_is_refused(tmp_path):
    assert "STEPPE_CLIENT_KEY" in one_sentence(offline("job", "status", "-ca-cert", "a", rc=1))


def test_tokens_policies_and_reloading(tmp_path):
    authority = Authority(tmp_path)
    ca, certificate, key = files_of(authority.issue("operator"))
    keys, old_key, next_key = tmp_path / "keys", new_key(), new_key()
    keys.write_text(old_key)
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
        cli(root, "acl", "token", "update", "-name=ci", accessor[:8])
        for read in (
            "policy list",
            "policy info deploy",
            "token list",
            f"token info {accessor[:8]}",
        ):
            assert json.loads(cli(root, "acl", *read.split(), "-json").stdout)
        own = json.loads(cli(secret, "acl", "token", "self", "-json").stdout)
        assert (own["Name"], own["Policies"]) == ("ci", ["deploy"])
        assert secret not in cli(root, "acl", "token", "list").stdout
        batch = job_text("hello", kind="batch", script="echo hi")
        refused = cli(secret, "job", "run", "-", stdin=batch, rc=1)
        assert 'namespace "default" refuses the driver "raw_exec"' in one_sentence(refused)
        opening = 'name = "default"\ncapabilities { enabled_task_drivers = ["raw_exec"] }'
        cli(secret, "namespace", "apply", "-", stdin=opening, rc=1)
        cli(root, "namespace", "apply", "-", stdin=opening)
        applied = cli(root, "namespace", "apply", "-host-access=paths,users", "default").stdout
        assert " ".join(applied.split()[4:11]) == "Drivers = raw_exec Host Access = paths,users"
        assert cli(secret, "job", "run", "-wait", "-", stdin=batch).stdout == "hi\n"
        cli(secret, "node", "status", rc=1)

        files = {"ca_cert": ca, "client_cert": certificate, "client_key": key}
        with steppe.Client(agent.rpc, token=secret, **files) as client:
            assert client.get_job("hello").status == "dead"
            cli(root, "acl", "token", "delete", accessor[:8])
            with pytest.raises(steppe.DeniedError):
                client.get_job("hello")

        def served():
            return ssl.get_server_certificate(("127.0.0.1", agent.http_port))

        before = served()
        authority.issue("node", stem="server")
        agent.process.send_signal(signal.SIGHUP)
        until(lambda: "kept the earlier certificates" in agent.log, "the refusal")
        assert served() == before
        renewed = authority.issue("server").cert_file.read_text()
        agent.process.send_signal(signal.SIGHUP)
        until(lambda: served() == renewed, "the new certificate")
        cli(root, "job", "status", "hello")

        def reload_keys(text, outcome):
            line = f"{outcome} encryption keys"
            earlier = agent.log.count(line)
            keys.write_text(text)
            agent.process.send_signal(signal.SIGHUP)
            until(lambda: agent.log.count(line) > earlier, line)

        until(lambda: agent.log.count("reloaded the encryption keys") == 2, "the earlier reloads")
        cli(root, "var", "put", "old", "a=1")
        reload_keys("no key", "kept the earlier")
        assert cli(root, "var", "get", "-item=a", "old").stdout == "1"
        reload_keys(f"{next_key}\n{old_key}\n", "reloaded the")
        cli(root, "var", "put", "new", "a=2")
        assert cli(root, "var", "get", "-item=a", "old").stdout == "1"
        reload_keys(next_key, "kept the earlier")  # "old" still needs the other
        cli(root, "var", "purge", "old")
        reload_keys(next_key, "reloaded the")
        assert cli(root, "var", "get", "-item=a", "new").stdout == "2"
        assert root not in agent.log
