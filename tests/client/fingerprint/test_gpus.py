"""GPUs, through a simulated NVML that answers as NVIDIA's documentation says."""

import os
import sys
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from steppe_client.fingerprint import gpus, nvidia_host
from tests.client.fingerprint.test_host import write_tree
from tests.support.needs import needs_root

A100 = "NVIDIA A100-SXM4-40GB"


class Nvml:
    """A device is a dict of its answers. One that is missing is not supported."""

    NVML_DEVICE_MIG_ENABLE = 1

    class NVMLError(Exception):
        pass

    class NVMLError_NotFound(NVMLError):
        pass

    def __init__(self, *cards):
        self.nvmlInit = self.nvmlShutdown = lambda: None
        self.nvmlSystemGetDriverVersion = lambda: "570.1"
        self.nvmlDeviceGetCount = lambda: len(cards)
        self.nvmlDeviceGetHandleByIndex = cards.__getitem__

    def nvmlDeviceGetMigDeviceHandleByIndex(self, card, slot):
        if slot not in card["instances"]:
            raise self.NVMLError_NotFound("Not Found")
        return card["instances"][slot]

    def __getattr__(self, function):
        if not function.startswith("nvmlDeviceGet"):
            raise AttributeError(function)

        def answer(device):
            if (question := function.removeprefix("nvmlDeviceGet")) not in device:
                raise self.NVMLError("Not Supported")
            return device[question]

        return answer


def device(uuid, name, mib=0, **more):
    memory = {"MemoryInfo": SimpleNamespace(total=mib << 20)} if mib else {}
    return {"UUID": uuid, "Name": name} | memory | more


def partitioned(uuid, instances, mode=(1, 1)):
    return device(uuid, A100, 40_960, MigMode=mode, MaxMigDeviceCount=7, instances=instances)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Returns the node's devices, and its warnings."""
    write_tree(tmp_path, {"dev/nvidia-uvm": "", "bin/.keep": "", "devices": "195 nvidia"})
    monkeypatch.setattr(nvidia_host, "DEV", tmp_path / "dev")
    monkeypatch.setattr(nvidia_host, "DEVICE_NUMBERS", tmp_path / "devices")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    gpus.warn_once.cache_clear()

    def read(nvml):
        monkeypatch.setitem(sys.modules, "pynvml", nvml)
        with capture_logs() as said:
            groups = gpus.read_gpus(tmp_path)
        return groups, [each["event"] for each in said]

    return read


def test_a_gpu_whose_memory_cannot_be_read_is_offered_and_a_lost_one_is_named(read):
    (group,), warnings = read(Nvml(device("GPU-a", "NVIDIA GB10"), {}))
    assert (group.ids, group.attributes) == (("GPU-a",), {"driver_version": "570.1"})
    assert warnings == ["GPU 1 is not offered. NVML says: Not Supported"]


def test_a_card_in_mig_mode_offers_its_instances_and_not_itself(read):
    size = SimpleNamespace(gpuInstanceSliceCount=3, computeInstanceSliceCount=1, memorySizeMB=20096)
    instances = {
        0: device("MIG-a", f"{A100} MIG 1g.5gb", 4864),
        2: device("MIG-b", f"{A100} MIG 1g.5gb", 4864),
        6: device("MIG-c", A100, 20_096, Attributes=size),
    }
    cards = partitioned("GPU-a", instances), partitioned("GPU-b", {}, mode=(0, 1))
    groups, warnings = read(Nvml(*cards, partitioned("GPU-c", {})))
    assert {each.model: (each.ids, each.attributes["memory"]) for each in groups} == {
        A100: (("GPU-b",), "40960 MiB"),
        f"{A100} MIG 1g.5gb": (("MIG-a", "MIG-b"), "4864 MiB"),
        f"{A100} MIG 1c.3g.20gb": (("MIG-c",), "20096 MiB"),
    }
    assert warnings == ["GPU 2 is not offered: it is in MIG mode, and has no instances"]


def test_hardware_without_its_software_gets_one_warning_that_says_what_to_install(read, tmp_path):
    def refuse():
        raise Nvml.NVMLError("Driver Not Loaded")

    driverless = Nvml()
    driverless.nvmlInit = refuse
    pci = tmp_path / "bus/pci/devices"
    write_tree(pci, {"a/vendor": "0x8086", "a/class": "0x030000"})
    write_tree(pci, {"b/vendor": "0x10de", "b/class": "0x040300"})
    assert read(None) == read(driverless) == ((), [])
    write_tree(pci, {"c/vendor": "0x10de", "c/class": "0x030200"})
    assert "pip install nvidia-ml-py" in read(None)[1][0]
    assert "driver. NVML says: Driver Not Loaded" in read(driverless)[1][0]
    assert read(None) == read(driverless) == ((), [])


@pytest.mark.parametrize("helper", ["nvidia-modprobe", pytest.param("modprobe", marks=needs_root)])
def test_a_missing_uvm_device_is_made_before_the_gpus_are_offered(read, tmp_path, helper):
    nvml, uvm = Nvml(device("GPU-a", "T4", 15_000)), tmp_path / "dev/nvidia-uvm"
    uvm.unlink()
    assert "install nvidia-modprobe" in read(nvml)[1][0]
    scripts = {
        "nvidia-modprobe": f'[ "$*" = "-u -c 0" ] && : > {uvm}',
        "modprobe": f'echo "511 $1" >> {tmp_path}/devices',
    }
    (program := tmp_path / "bin" / helper).write_text(f"#!/bin/sh\n{scripts[helper]}\n")
    program.chmod(0o755)
    assert read(nvml)[0] and uvm.exists()
    if helper == "modprobe":
        assert (uvm.stat().st_rdev, uvm.stat().st_mode & 0o777) == (os.makedev(511, 0), 0o666)
