"""The agent file's `dns` block."""

import json
import signal
import socket

import pytest

from steppe_cli.agent.roles import dns_token
from steppe_model.errors import InvalidError
from tests.cli.agent.test_agent import settings_of, start_and_fail
from tests.cli.helpers import QuickCluster
from tests.support.cluster import Agent
from tests.support.dig import dig, needs_dig
from tests.support.ports import free_port
from tests.support.waiting import until

ACL = "acl { enabled = true }"


def block(*settings):
    return "\n".join(["dns {", "enabled = true", *settings, "}\n"])


def test_it_is_off_until_asked_for_and_then_on_loopback_whatever_bind_addr_says(tmp_path):
    assert settings_of(tmp_path, dev=True).dns == []
    assert settings_of(tmp_path, block(), dev=True, dns=False).dns == []
    settings = settings_of(tmp_path, dev=True, dns=True, bind="192.0.2.1", insecure=True)
    assert settings.dns == [("127.0.0.1", 8600)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("addresses = []", "from 1 to 16"),
        ('addresses = ["localhost"]', "takes IP addresses"),
        ('addresses = ["0.0.0.0"]', "list each address"),
        ('addresses = ["::1", "0::1"]', "twice"),
        ("port = 0", "port must be"),
        ("port = 4646", "the API has it"),
        ('domain = ""', "domain must be"),
        ('domain = "."', "domain must be"),
        ('domain = "a..b"', "domain must be"),
        (f'domain = "{"a" * 64}"', "domain must be"),
        ('ttl = "1500ms"', "whole seconds"),
        ('ttl = "2h"', "whole seconds"),
        ('recursors = ["192.0.2.1"]', "forwards no queries"),
        ('token = "secret"', "token_file"),
        ('token_file = "token"', "without acl"),
    ],
)
def test_a_mistake_is_refused(tmp_path, setting, message):
    with pytest.raises(InvalidError, match=message):
        settings_of(tmp_path, block(setting), dev=True)


def test_a_token_file_holds_one_secret(tmp_path):
    file = tmp_path / "token"
    dns = settings_of(tmp_path, block(f'token_file = "{file}"') + ACL, dev=True).file.dns
    with pytest.raises(InvalidError, match="unusable"):
        dns_token(dns)
    for wrong in ("", "Secret ID = abc"):
        file.write_text(wrong)
        with pytest.raises(InvalidError, match="secret alone"):
            dns_token(dns)
    file.write_bytes(b"\xef\xbb\xbfabc\r\n")
    assert dns_token(dns) == "abc"


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM])
def test_a_busy_port_stops_the_agent_before_it_writes(tmp_path, kind):
    port = free_port()
    text = block(f"port = {port}") + "server {\n enabled = true\n bootstrap_expect = 1\n}"
    agent = Agent("a", tmp_path).configure(text)
    with socket.socket(type=kind) as taken:
        taken.bind(("127.0.0.1", port))
        assert f"listen for DNS on 127.0.0.1:{port}" in start_and_fail(agent)
    assert not agent.data_dir.exists()


@needs_dig
def test_sighup_reads_the_token_again(tmp_path):
    port, file = free_port(), tmp_path / "token"
    file.write_text("none-yet")
    text = block(f"port = {port}", f'token_file = "{file}"') + ACL
    with QuickCluster(tmp_path) as cluster:
        agent = Agent("dev", tmp_path).configure(text, dev=True).start()
        cluster.servers.append(agent)
        until(lambda: "agent started" in agent.log, "the agent")
        secret = json.loads(cluster.cli("acl", "bootstrap", "-json").stdout)["SecretID"]
        assert dig(port, "shop.service.steppe").status == "REFUSED"
        assert "token is unknown" in agent.log
        file.write_text(secret)
        agent.process.send_signal(signal.SIGHUP)
        until(lambda: dig(port, "shop.service.steppe").status == "NXDOMAIN", "the new token")
        assert agent.kill(signal.SIGINT) == 0
        assert secret not in agent.log
