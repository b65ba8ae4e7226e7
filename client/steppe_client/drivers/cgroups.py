"""Where this agent may make cgroups, always beneath its own, and what to write in them."""

import os
from dataclasses import dataclass
from pathlib import Path

from steppe_client.supervisor.protocol import Cgroup
from steppe_model.allocation import TaskGrant
from steppe_model.task import NO_MEMORY_CAP

AGENT_LEAF = "steppe-agent"
MEGABYTE = 1024 * 1024
MIN_SHARES, MAX_SHARES = 2, 262_144
MAX_WEIGHT = 10_000
PROCESS_SHARES, PROCESS_WEIGHT = 1024, 100  # what the kernel gives by default, in each version


@dataclass(frozen=True)
class Cgroups:
    """The parents of tasks' cgroups. With no version, tasks run without limits."""

    version: int = 0
    memory: Path = Path()
    cpu: Path | None = None

    def plan(self, node_id: str, run_id: str, grant: TaskGrant) -> list[Cgroup]:
        name = f"steppe-{run_id}"
        reserved = str(grant.memory_mb * MEGABYTE)
        limit = str(max(grant.memory_mb, grant.memory_max_mb) * MEGABYTE)
        if grant.memory_max_mb == NO_MEMORY_CAP:
            limit = "max" if self.version == 2 else "-1"
        shares = min(max(grant.cpu, MIN_SHARES), MAX_SHARES)
        if self.version == 0:
            return []
        if self.version == 2:
            settings = {"memory.max": limit, "memory.low": reserved}
            if self.cpu:
                weight = shares * PROCESS_WEIGHT // PROCESS_SHARES
                settings["cpu.weight"] = str(min(max(1, weight), MAX_WEIGHT))
            optional = {"memory.swap.max": "0", "memory.oom.group": "1"}
            return [_cgroup(self.memory / name, "cgroup.procs", settings, optional)]
        optional = {"memory.memsw.limit_in_bytes": limit, "memory.soft_limit_in_bytes": reserved}
        planned = [_cgroup(self.memory / name, "tasks", {"memory.limit_in_bytes": limit}, optional)]
        if self.cpu:
            # Shares are weighed among siblings. Beside the host's own processes, of 1,024 each, a
            # small task would starve; so tasks divide up a parent that weighs one process a core.
            together = min(PROCESS_SHARES * len(os.sched_getaffinity(0)), MAX_SHARES)
            settings = {"cpu.shares": str(shares), "../cpu.shares": str(together)}
            path = self.cpu / f"steppe-node-{node_id}" / name
            planned.append(_cgroup(path, "tasks", settings, {}, owns_parent=True))
        return planned


def _cgroup(
    path: Path,
    join: str,
    settings: dict[str, str],
    optional: dict[str, str],
    owns_parent: bool = False,
) -> Cgroup:
    return Cgroup(
        path=str(path), join=join, settings=settings, optional=optional, owns_parent=owns_parent
    )


def find_cgroups(process: Path = Path("/proc/self")) -> Cgroups:
    own = _own_cgroups(process)
    if "memory" in own:
        return Cgroups(1, own["memory"], own.get("cpu"))
    if "" in own:
        return _delegate(own[""])
    return Cgroups()


def _own_cgroups(process: Path) -> dict[str, Path]:
    """The writable directories of a process's cgroups by controller; "" is version 2."""
    memberships = (line.split(":", 2) for line in (process / "cgroup").read_text().splitlines())
    paths = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
    own = {}
    for line in (process / "mountinfo").read_text().splitlines():
        fields = line.split()
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for name in {"cgroup2": [""], "cgroup": options.split(",")}.get(kind, []):
            if name in paths and paths[name].is_relative_to(root):
                directory = mount_point / paths[name].relative_to(root)
                if os.access(directory, os.W_OK):
                    own[name] = directory
    return own


def _delegate(own: Path) -> Cgroups:
    """Version 2 limits children only of a cgroup with no processes, so step down into a leaf."""
    parent = own.parent if own.name == AGENT_LEAF else own
    try:
        offered = {"memory", "cpu"} & set((parent / "cgroup.controllers").read_text().split())
        if "memory" not in offered:
            return Cgroups()
        if (parent / "cgroup.procs").read_text().split() == [str(os.getpid())]:
            (parent / AGENT_LEAF).mkdir(exist_ok=True)
            (parent / AGENT_LEAF / "cgroup.procs").write_text(str(os.getpid()))
        enable = " ".join(f"+{name}" for name in sorted(offered))
        (parent / "cgroup.subtree_control").write_text(enable)
    except OSError:
        return Cgroups()
    return Cgroups(2, parent, parent if "cpu" in offered else None)
