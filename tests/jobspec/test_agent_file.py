"""Agent files, decoded by walking a Struct."""

from typing import ClassVar

import pytest
from msgspec import Struct

from steppe_jobspec.agent_file import read_agent_files
from steppe_model.base import SECOND, Duration
from steppe_model.errors import InvalidError
from tests.jobspec.helpers import errors


class Volume(Struct, frozen=True):
    path: str
    read_only: bool = False


class Client(Struct, frozen=True):
    REFUSED: ClassVar = {"options": "options is not supported"}
    enabled: bool = False
    memory: int | None = None
    share: float = 0.5
    retry: Duration = SECOND
    servers: tuple[str, ...] = ()
    meta: dict[str, str] = {}
    host_volume: dict[str, Volume] = {}

    def __post_init__(self):
        if self.memory == 0:
            raise InvalidError("the memory cannot be 0")
        if "root" in self.host_volume:
            raise InvalidError('host_volume "root" is reserved')
        if self.share > 1:
            raise ValueError("that is too much")


class Agent(Struct, frozen=True):
    name: str = ""
    client: Client = Client()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*texts):
        paths = []
        for number, text in enumerate(texts):
            path = tmp_path / f"{number}.hcl"
            path.write_bytes(text.encode())
            paths.append(path.relative_to(tmp_path))
        return read_agent_files(paths, Agent)

    return read


EXPECTED = Agent(
    "${é}",
    Client(True, 5, 0.25, 90 * SECOND, ("a",), {"a.b": "1"}, {"v": Volume("/v")}),
)
HCL = """name = "${é}"
client {
  enabled = true
  memory  = 5
  share   = 0.25
  retry   = "1m30s"
  servers = ["a",]
  meta { "a.b" = 1 }
  host_volume "v" { path = "/v" }
}
"""


@pytest.mark.parametrize(
    "text",
    [
        HCL,
        "\ufeff" + HCL.replace("\n", "\r\n"),
        HCL.replace("\n", " "),
        HCL.replace("client {", "client\n{").replace('meta { "a.b"', "meta = { a.b"),
        HCL.replace("= 5\n", '= "5",').replace("  share", "}\nclient {\n share"),
        '{"name": "${é}", "client": [{"enabled": true, "memory": 5, "share": 0.25, "retry": "90s",'
        ' "servers": ["a"], "meta": {"a.b": 1}, "host_volume": [{"v": [{"path": "/v"}]}]}]}',
    ],
)
def test_the_forms_that_agent_files_take(read, text):
    assert read(text) == EXPECTED


def test_later_files_override_key_by_key(read):
    later = """client {
      enabled = false, servers = ["b"], meta { c = 2 }
      host_volume "v" { read_only = true }
    }"""
    volumes = {"v": Volume("/v", read_only=True)}
    client = Client(False, 5, 0.25, 90 * SECOND, ("b",), {"a.b": "1", "c": "2"}, volumes)
    assert read(HCL, later) == Agent("${é}", client)
    assert read() == read("# nothing") == Agent()


def test_a_directory_is_its_files_in_order(tmp_path):
    (tmp_path / "b.json").write_text('{"name": "b"}')
    (tmp_path / "a.hcl").write_text('name = "a"\nclient { enabled = true }')
    (tmp_path / "c.hcl.bak").write_text('name = "c"')
    assert read_agent_files([tmp_path], Agent) == Agent("b", Client(enabled=True))
    absent = tmp_path / "absent"
    assert errors(read_agent_files, [absent], Agent) == [
        f"cannot read {absent}: No such file or directory"
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nclinet {}", '1.hcl:2: unknown setting "clinet"; did you mean "client"?'),
        ('{"client":\n{"enable": true}}', '1.hcl:2: unknown setting "enable" in "client"; did you'),
        ("client {\noptions {}\n}", "1.hcl:2: options is not supported"),
        ('client {\nenabled = "yes"\n}', '1.hcl:2: "client.enabled": expected true or false'),
        ("client {\nretry = 30\n}", '1.hcl:2: "client.retry": expected a duration'),
        ('client {\nservers = "a"\n}', '1.hcl:2: "client.servers": expected a list'),
        ("client {\nmemory {}\n}", '1.hcl:2: "client.memory": it is not a block'),
        ("\nclient = true", '1.hcl:2: "client": expected a block, but found true'),
        ('client {\nhost_volume "w" {}\n}', '1.hcl:2: "client.host_volume.w" needs "path"'),
        ("client {\nmemory = 0\n}", "1.hcl:2: the memory cannot be 0"),
        ('client {\nhost_volume "v" {}\nhost_volume "root" { path = "/" }\n}', "1.hcl:3: host_vol"),
        ("\nclient {\nshare = 2\n}", "1.hcl:2: that is too much"),
        ('name = "a"\nname = "b"', '1.hcl:2: "name" is already set on line 1'),
        ("\nname = a", '1.hcl:2: a name such as "a" cannot be used here'),
        ('\nname = "a', "1.hcl:2: this string has no closing quote"),
    ],
)
def test_wrong_file(read, text, error):
    [found] = errors(read, HCL, text)
    assert found.startswith(error)
