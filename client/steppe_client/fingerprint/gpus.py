"""NVIDIA GPUs, where the optional nvidia-ml-py and a driver are installed."""

import contextlib
import functools
import importlib
import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from steppe_client.fingerprint import nvidia_host
from steppe_client.fingerprint.topology import numa_node_of_device
from steppe_model.state.node import DeviceGroup

PCI_ADDRESS_LENGTH = len("0000:00:00.0")  # as sysfs writes it; NVML pads the domain further

log = structlog.get_logger()


class Gpu(NamedTuple):
    uuid: str
    model: str
    memory_mib: int  # 0 if NVML cannot tell
    pci_address: str


def read_gpus(sysfs: Path) -> tuple[DeviceGroup, ...]:
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError:
        if nvidia_host.has_hardware(sysfs):
            warn_once(
                "this machine has NVIDIA hardware, but the node offers no GPU: install Steppe's "
                f"gpu extra, as with `{sys.executable} -m pip install nvidia-ml-py`"
            )
        return ()
    try:
        nvml.nvmlInit()
        try:
            groups = group_gpus(_list_gpus(nvml), nvml.nvmlSystemGetDriverVersion(), sysfs)
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        if nvidia_host.has_hardware(sysfs):
            warn_once(
                f"the node offers no GPU; install or mend NVIDIA's driver. NVML says: {error}"
            )
        return ()
    if groups and not nvidia_host.ensure_uvm():
        warn_once("CUDA may fail, since /dev/nvidia-uvm cannot be made; install nvidia-modprobe")
    return groups


@functools.cache
def warn_once(message: str) -> None:
    """Once, though the node is measured again and again."""
    log.warning(message)


def _list_gpus(nvml: Any) -> list[Gpu]:
    gpus = []
    for position in range(nvml.nvmlDeviceGetCount()):
        try:
            card = nvml.nvmlDeviceGetHandleByIndex(position)
            address = ""
            with contextlib.suppress(nvml.NVMLError):  # some hypervisors hide it
                address = nvml.nvmlDeviceGetPciInfo(card).busId[-PCI_ADDRESS_LENGTH:].lower()
            model = nvml.nvmlDeviceGetName(card)
            if not _is_partitioned(nvml, card):
                gpus.append(_describe(nvml, card, model, address))
            elif instances := _instances(nvml, card):
                gpus += [
                    _describe(nvml, each, _instance_model(nvml, each, model), address)
                    for each in instances
                ]
            else:
                warn_once(f"GPU {position} is not offered: it is in MIG mode, and has no instances")
        except nvml.NVMLError as error:  # as when it has fallen off the bus
            warn_once(f"GPU {position} is not offered. NVML says: {error}")
    return gpus


def _describe(nvml: Any, device: Any, model: str, pci_address: str) -> Gpu:
    memory_mib = 0
    with contextlib.suppress(nvml.NVMLError):  # one that shares the machine's has none of its own
        memory_mib = nvml.nvmlDeviceGetMemoryInfo(device).total >> 20
    return Gpu(nvml.nvmlDeviceGetUUID(device), model, memory_mib, pci_address)


def _is_partitioned(nvml: Any, card: Any) -> bool:
    """CUDA can use a card in MIG mode only through its instances."""
    try:
        current, _pending = nvml.nvmlDeviceGetMigMode(card)
    except nvml.NVMLError:  # the card or the driver knows no MIG
        return False
    return bool(current == nvml.NVML_DEVICE_MIG_ENABLE)


def _instances(nvml: Any, card: Any) -> list[Any]:
    instances = []
    for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(nvml.NVMLError_NotFound):  # an empty slot
            instances.append(nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot))
    return instances


def _instance_model(nvml: Any, instance: Any, card_model: str) -> str:
    """Instances of different sizes must not be one model, but older drivers name only the card."""
    with contextlib.suppress(nvml.NVMLError):
        if " MIG " in (name := nvml.nvmlDeviceGetName(instance)):
            return str(name)
    size = nvml.nvmlDeviceGetAttributes(instance)
    profile = f"{size.gpuInstanceSliceCount}g.{math.ceil(size.memorySizeMB / 1024)}gb"
    if size.computeInstanceSliceCount != size.gpuInstanceSliceCount:
        profile = f"{size.computeInstanceSliceCount}c.{profile}"
    return f"{card_model} MIG {profile}"


def group_gpus(gpus: list[Gpu], driver_version: str, sysfs: Path) -> tuple[DeviceGroup, ...]:
    by_model = defaultdict(list)
    for gpu in sorted(gpus):
        by_model[gpu.model].append(gpu)
    homes = {gpu.uuid: numa_node_of_device(sysfs, gpu.pci_address) for gpu in gpus}
    return tuple(
        DeviceGroup(
            vendor="nvidia",
            type="gpu",
            model=model,
            ids=tuple(gpu.uuid for gpu in alike),
            attributes=_memory(alike) | {"driver_version": driver_version},
            numa_nodes={g.uuid: home for g in alike if (home := homes[g.uuid]) is not None},
        )
        for model, alike in sorted(by_model.items())
    )


def _memory(alike: list[Gpu]) -> dict[str, str]:
    known = [gpu.memory_mib for gpu in alike if gpu.memory_mib]
    return {"memory": f"{min(known)} MiB"} if known else {}
