"""What the members of a gang are told about each other: variables, and a host file."""

from collections import Counter
from pathlib import PurePosixPath

from steppe_client import confined
from steppe_client.hooks.interface import TaskHook
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.job import Group
from steppe_model.state.allocation import Allocation, TaskGrant
from steppe_model.state.node import NodeFacts

HOST_FILE = "hostfile"  # in the shared directory


class HostFileHook(TaskHook):
    failure = "Setup Failure"

    async def prestart(self) -> None:
        if gang := self.task.gang:
            context = self.task.context()
            main = (task.name for task in context.group.tasks if not task.lifecycle)
            slots = max(_processes(context.alloc.grant.tasks[name]) for name in main)
            path, text = context.dirs.shared / HOST_FILE, host_file(gang, slots)
            confined.replace(context.dirs.root, path, text.encode(), 0o644)


def host_file(gang: Gang, slots_per_member: int) -> str:
    """Open MPI refuses a host whose slots are given twice."""
    members = Counter(gang.hosts)
    return "".join(f"{host} slots={n * slots_per_member}\n" for host, n in members.items())


def gang_variables(
    gang: Gang, alloc: Allocation, group: Group, grant: TaskGrant, facts: NodeFacts, shared_dir: str
) -> dict[str, str]:
    rank, size, port = str(alloc.index), str(len(gang.hosts)), str(gang.master_port)
    master = gang.hosts[0]
    master_in_url = f"[{master}]" if ":" in master else master
    variables = {
        "RANK": rank,
        "WORLD_SIZE": size,
        # A member sees only its own GPUs, numbered from 0, even where members share a node.
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": master,
        "MASTER_PORT": port,
        "NOMAD_GANG_ID": gang.id,
        "NOMAD_GANG_ATTEMPT": str(alloc.gang_attempt),
        "NOMAD_GANG_HOSTS": ",".join(gang.hosts),
        "NOMAD_GANG_HOSTFILE": str(PurePosixPath(shared_dir, HOST_FILE)),
        "PET_NNODES": size,
        "PET_NODE_RANK": rank,
        "PET_NPROC_PER_NODE": str(_processes(grant)),
        "PET_MASTER_ADDR": master_in_url,
        "PET_MASTER_PORT": port,
        "JAX_COORDINATOR_ADDRESS": f"{master_in_url}:{port}",
    }
    is_bridged = group.network is not None and group.network.mode == "bridge"
    if not is_bridged and facts.networks and facts.networks[0].device:
        # Gloo would go by the host's name, which often stands for a loopback address.
        variables["GLOO_SOCKET_IFNAME"] = facts.networks[0].device
    return variables


def _processes(grant: TaskGrant) -> int:
    """One for each GPU, or else one."""
    return sum(len(device.ids) for device in grant.devices if device.type == "gpu") or 1
