"""A node's facts, but for its drivers and dynamic meta."""

import importlib.metadata
import os
import platform
import shutil
from pathlib import Path

import psutil

from steppe_client.config import NodeConfig
from steppe_client.fingerprint.declared_devices import with_declared
from steppe_client.fingerprint.gpus import read_gpus
from steppe_client.fingerprint.network import read_networks
from steppe_client.fingerprint.topology import rated_mhz, read_numa_nodes
from steppe_model.addresses import LAST_PORT
from steppe_model.errors import InvalidError
from steppe_model.state.node import Capacity, HostNetwork, NodeFacts, Topology

NOMAD_VERSION = "1.11.3"  # whose behaviour jobs that constrain on it may expect
ASSUMED_MHZ = 1000
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}


def read_cpu() -> tuple[str, int]:
    """The first core's model and present speed."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    fields = {name.strip(): value.strip() for name, _, value in reversed(list(lines))}
    return fields.get("model name", ""), int(float(fields.get("cpu MHz", 0))) or ASSUMED_MHZ


def read_host(
    config: NodeConfig, cpu_model: str, cpu_mhz: int, last_network: HostNetwork | None = None
) -> NodeFacts:
    """Blocks on the machine; InvalidError if the settings do not fit it."""
    allowed = os.sched_getaffinity(os.getpid())
    numa_nodes = read_numa_nodes(config.sysfs, allowed if config.sysfs == Path("/sys") else None)
    cores = sum(len(node.cores) for node in numa_nodes) or len(allowed)
    mhz = rated_mhz(config.sysfs) or cpu_mhz
    memory = config.memory_total_mb << 20 or psutil.virtual_memory().total
    disk = config.disk_total_mb << 20 or shutil.disk_usage(config.data_dir).total
    capacity = Capacity(
        cpu=config.cpu_total_compute or cores * mhz,
        memory_mb=memory >> 20,
        disk_mb=disk >> 20,
        min_dynamic_port=config.min_dynamic_port,
        max_dynamic_port=config.max_dynamic_port,
    )
    _check(config, capacity)
    networks = read_networks(config, last_network)
    attributes = _system_attributes() | {
        "cpu.modelname": cpu_model,
        "cpu.frequency": str(mhz),
        "cpu.numcores": str(cores),
        "cpu.reservablecores": str(cores if numa_nodes else 0),
        "cpu.totalcompute": str(capacity.cpu),
        "memory.totalbytes": str(memory),
        "numa.node.count": str(len(numa_nodes)),
        "unique.storage.bytestotal": str(disk),
        "unique.network.ip-address": networks[0].address,
    }
    return NodeFacts(
        name=config.name or platform.node(),
        datacenter=config.datacenter,
        node_class=config.node_class,
        pool=config.pool,
        attributes={name: value for name, value in attributes.items() if value},
        host_volumes=config.host_volumes,
        devices=with_declared(read_gpus(config.sysfs), config.devices),
        networks=networks,
        capacity=capacity,
        reserved=config.reserved,
        topology=Topology(numa_nodes, capacity.cpu // cores) if numa_nodes else None,
    )


def _system_attributes() -> dict[str, str]:
    system = os.uname()
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    return {
        "cpu.arch": _GO_ARCHITECTURES.get(system.machine, system.machine),
        "kernel.name": system.sysname.lower(),
        "kernel.arch": system.machine,
        "kernel.version": system.release,
        "os.name": release.get("ID", ""),
        "os.version": release.get("VERSION_ID", ""),
        "unique.hostname": system.nodename,
        "nomad.version": NOMAD_VERSION,
        "nomad.service_discovery": "true",
        "steppe.version": importlib.metadata.version("steppe"),
    }


def _check(config: NodeConfig, capacity: Capacity) -> None:
    if not 0 < capacity.min_dynamic_port <= capacity.max_dynamic_port <= LAST_PORT:
        ports = f"{capacity.min_dynamic_port} to {capacity.max_dynamic_port}"
        raise InvalidError(f"the dynamic ports {ports} are not a range within 1 to {LAST_PORT}")
    for name in ("cpu", "memory_mb", "disk_mb"):
        kept, total = getattr(config.reserved, name), getattr(capacity, name)
        if kept > total:
            raise InvalidError(f"reserved {name} is {kept}, but the node has only {total}")
    for name, volume in config.host_volumes.items():
        if not os.path.isabs(volume.path) or not os.path.exists(volume.path):
            raise InvalidError(f'host volume "{name}": {volume.path} is not an existing full path')
