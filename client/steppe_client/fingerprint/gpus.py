"""NVIDIA GPUs, where the optional nvidia-ml-py and a driver are installed."""

import contextlib
import importlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from steppe_client.fingerprint.topology import numa_node_of_device
from steppe_model.node import DeviceGroup

PCI_ADDRESS_LENGTH = len("0000:00:00.0")  # as sysfs writes it; NVML pads the domain further


class Gpu(NamedTuple):
    uuid: str
    model: str
    memory_mib: int
    pci_address: str


def read_gpus(sysfs: Path) -> tuple[DeviceGroup, ...]:
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError:
        return ()
    try:
        nvml.nvmlInit()
        try:
            return group_gpus(_list_gpus(nvml), nvml.nvmlSystemGetDriverVersion(), sysfs)
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError:
        return ()


def _list_gpus(nvml: Any) -> list[Gpu]:
    gpus = []
    for position in range(nvml.nvmlDeviceGetCount()):
        with contextlib.suppress(nvml.NVMLError):  # one that has fallen off the bus is left out
            device = nvml.nvmlDeviceGetHandleByIndex(position)
            address = ""
            with contextlib.suppress(nvml.NVMLError):  # some hypervisors hide it
                address = nvml.nvmlDeviceGetPciInfo(device).busId[-PCI_ADDRESS_LENGTH:].lower()
            memory_mib = nvml.nvmlDeviceGetMemoryInfo(device).total >> 20
            uuid, model = nvml.nvmlDeviceGetUUID(device), nvml.nvmlDeviceGetName(device)
            gpus.append(Gpu(uuid, model, memory_mib, address))
    return gpus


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
            attributes={
                "memory": f"{min(gpu.memory_mib for gpu in alike)} MiB",
                "driver_version": driver_version,
            },
            numa_nodes={g.uuid: home for g in alike if (home := homes[g.uuid]) is not None},
        )
        for model, alike in sorted(by_model.items())
    )
