"""The `device` and `resource` blocks of an agent file, and how they meet what NVML finds."""

import pytest

from steppe_cli.agent.devices import declared_devices
from steppe_cli.agent.file import AgentFile
from steppe_client.fingerprint.declared_devices import with_declared
from steppe_jobspec.agent_file import read_settings_text
from steppe_model.errors import InvalidError
from steppe_model.state.node import DeviceGroup

MEASURED = {"memory": "15360 MiB", "driver_version": "550"}
FOUND = DeviceGroup("nvidia", "gpu", "T4", ("GPU-a", "GPU-b"), MEASURED, {"GPU-a": 0, "GPU-b": 1})


def offered(text, *found):
    client = read_settings_text("agent.hcl", f"client {{\n{text}\n}}", AgentFile).client
    return with_declared(found, declared_devices(client.device, client.resource))


def test_counts_become_ids_and_a_resource_needs_none():
    text = """
    device "nvidia/gpu/T4" { count = 2 }
    device "nvidia/gpu/RTX 4090" {
      count = 1
      attributes { memory = "24 GiB" }
    }
    device "xilinx/fpga/u250" { count = 1 }
    resource "matlab" { count = 50000 }"""
    assert offered(text) == (
        DeviceGroup("nvidia", "gpu", "T4", ("0", "1")),
        DeviceGroup("nvidia", "gpu", "RTX 4090", ("2",), {"memory": "24 GiB"}),
        DeviceGroup("xilinx", "fpga", "u250", ("fpga-0",)),
        DeviceGroup(type="matlab", ids=("matlab",), count=50_000),
    )


def test_declared_cards_replace_those_that_are_found_and_other_kinds_do_not():
    assert offered('device "nvidia/gpu/T4" { count = 1 }', FOUND) == (
        DeviceGroup("nvidia", "gpu", "T4", ("0",)),
    )
    assert offered('device "nvidia/gpu/mine" { ids = ["GPU-b"] }', FOUND) == (
        DeviceGroup("nvidia", "gpu", "mine", ("GPU-b",), MEASURED, {"GPU-b": 1}),
    )
    assert offered('device "amd/gpu/MI50" { count = 1 }', FOUND)[0] == FOUND


@pytest.mark.parametrize(
    ("name", "memory_mb"), [("nvidia/gpu", 8192), ("nvidia/gpu/T4", 8192), ("nvidia/gpu/A", 15360)]
)
def test_attributes_alone_describe_the_cards_that_are_found(name, memory_mb):
    (group,) = offered(f'device "{name}" {{ attributes = {{ memory = "8 GiB" }} }}', FOUND)
    assert (group.ids, group.memory_mb) == (FOUND.ids, memory_mb)
    assert group.attributes["driver_version"] == "550"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('device "gpu" { count = 1 }', "must be named vendor/type/model"),
        ('device "a/gpu" { count = 1 }', "must be named vendor/type/model"),
        ('device "a/gpu/b" {}', "needs ids, a count or attributes"),
        ('device "a/gpu/b" { count = 0 }', "from 1 to 1,024"),
        ('device "a/gpu/b" { count = 1025 }', "a resource block can hold more"),
        ('device "a/gpu/b" { ids = [] }', "from 1 to 1,024 instances"),
        ('device "a/gpu/b" { ids = ["x,y"] }', "no space or comma"),
        ('device "a/gpu/b" { ids = ["x", "x"] }', '"x" is used 2 times'),
        ('device "a/gpu/b" {\nids = ["x"]\ncount = 1\n}', "not both"),
        ('device "a/gpu/b" { attributes = { memory = 16384 } }', 'a size such as "16 GiB"'),
        ('resource "gpu" { count = 1 }', "the name of a type of device"),
        ('resource "a/b" { count = 1 }', "letters, digits"),
        ('resource "a" {}', 'needs "count"'),
        ('resource "a" { count = 1000001 }', "from 1 to 1,000,000"),
    ],
)
def test_a_bad_block_is_refused_with_its_line(text, message):
    with pytest.raises(InvalidError, match=rf"agent.hcl:[234].*{message}"):
        offered(text)
