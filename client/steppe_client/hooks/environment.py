"""The variables that a task sees, and the values that `${...}` can name."""

import re

from steppe_client.context import UNSET, TaskDirs, interpolate
from steppe_model.spec.job import Group, StoredJob
from steppe_model.spec.task import Task
from steppe_model.state.allocation import NVIDIA_GPU, WHOLE_DEVICE, Allocation, TaskGrant
from steppe_model.state.node import NodeFacts

_INVALID_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.]")


def node_values(node_id: str, facts: NodeFacts, region: str) -> dict[str, str]:
    return {
        "node.unique.id": node_id,
        "node.unique.name": facts.name,
        "node.datacenter": facts.datacenter,
        "node.region": region,
        "node.class": facts.node_class,
        "node.pool": facts.pool,
        **{f"attr.{name}": value for name, value in facts.attributes.items()},
        **{f"meta.{name}": value for name, value in facts.meta.items()},
    }


def group_variables(
    alloc: Allocation, stored: StoredJob, group: Group, node: dict[str, str]
) -> dict[str, str]:
    """Names are as the job file spells them; `as_environment` makes them fit for a shell."""
    variables = {
        "NOMAD_ALLOC_ID": alloc.id,
        "NOMAD_SHORT_ALLOC_ID": alloc.id[:8],
        "NOMAD_ALLOC_NAME": alloc.name,
        "NOMAD_ALLOC_INDEX": str(alloc.index),
        "NOMAD_GROUP_NAME": group.name,
        "NOMAD_JOB_ID": stored.job.id,
        "NOMAD_JOB_NAME": stored.job.name,
        "NOMAD_NAMESPACE": alloc.namespace,
        "NOMAD_DC": node["node.datacenter"],
        "NOMAD_REGION": node["node.region"],
    }
    if stored.parent_id:
        variables["NOMAD_JOB_PARENT_ID"] = stored.parent_id
    for port in alloc.grant.ports:
        host = f"[{port.host_ip}]" if ":" in port.host_ip else port.host_ip
        inside = port.to if port.to > 0 else port.value
        for kinds, value in (
            (("IP", "HOST_IP"), port.host_ip),
            (("ADDR", "HOST_ADDR"), f"{host}:{port.value}"),
            (("PORT", "ALLOC_PORT"), str(inside)),
            (("HOST_PORT",), str(port.value)),
        ):
            variables |= {f"NOMAD_{kind}_{port.label}": value for kind in kinds}
    meta = stored.job.meta | group.meta | group.parameters(alloc.index)
    return variables | _meta(meta, node | variables)


def task_variables(
    task: Task, grant: TaskGrant, dirs: TaskDirs, isolated: bool, known: dict[str, str]
) -> dict[str, str]:
    secrets_mb = task.resources.secrets_mb  # granted with the memory, but not for the task's heap
    variables = {
        "NOMAD_TASK_NAME": task.name,
        "NOMAD_ALLOC_DIR": "/alloc" if isolated else str(dirs.shared),
        "NOMAD_TASK_DIR": "/local" if isolated else str(dirs.local),
        "NOMAD_SECRETS_DIR": "/secrets" if isolated else str(dirs.secrets),
        "NOMAD_CPU_LIMIT": str(grant.cpu),
        "NOMAD_MEMORY_LIMIT": str(grant.memory_mb - secrets_mb),
    }
    if grant.memory_max_mb > 0:
        variables["NOMAD_MEMORY_MAX_LIMIT"] = str(grant.memory_max_mb - secrets_mb)
    if grant.cores:
        variables["NOMAD_CPU_CORES"] = ",".join(map(str, grant.cores))
    inherited = {  # the job's and the group's meta may name the task's variables too
        name: interpolate(value, UNSET | variables)
        for name, value in known.items()
        if name.startswith("NOMAD_META_")
    }
    variables |= inherited
    return variables | _meta(task.meta, UNSET | known | variables)


def device_variables(task: Task, grant: TaskGrant, facts: NodeFacts) -> dict[str, str]:
    """For each type of device: what the task has, and how much of each instance."""
    groups = {instance: group for group in facts.devices for instance in group.ids}
    asked_mb = {each.type: each.memory_mb for each in task.resources.devices}
    variables = {}
    for type in dict.fromkeys(each.type for each in grant.devices):
        devices = [each for each in grant.devices if each.type == type]
        prefix = f"NOMAD_DEVICE_{re.sub('[^A-Z0-9]', '_', type.upper())}"
        count = sum(len(each.ids) * max(each.thousandths // WHOLE_DEVICE, 1) for each in devices)
        variables[f"{prefix}_COUNT"] = str(count)
        ids = [instance for each in devices if each.vendor for instance in each.ids]
        if not ids:  # a counted resource
            continue
        share = min(each.thousandths for each in devices)
        variables[f"{prefix}_IDS"] = ",".join(ids)
        variables[f"{prefix}_FRACTION"] = f"{share / WHOLE_DEVICE:g}"
        whole_mb = min(groups[each].memory_mb if each in groups else 0 for each in ids)
        if memory_mb := asked_mb.get(type) or whole_mb * share // WHOLE_DEVICE:
            variables[f"{prefix}_MEMORY"] = str(memory_mb)
    return variables


def gpu_variables(grant: TaskGrant, facts: NodeFacts) -> dict[str, str]:
    """A task that was granted none of the node's GPUs is shown none."""
    if grant.nvidia_gpus or any((each.vendor, each.type) == NVIDIA_GPU for each in facts.devices):
        return {"CUDA_VISIBLE_DEVICES": ",".join(grant.nvidia_gpus)}
    return {}


def as_environment(variables: dict[str, str]) -> dict[str, str]:
    return {_INVALID_IN_A_NAME.sub("_", name): value for name, value in variables.items()}


def _meta(meta: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    values = {key: interpolate(value, known) for key, value in meta.items()}
    upper_case = {f"NOMAD_META_{key.upper()}": value for key, value in values.items()}
    return upper_case | {f"NOMAD_META_{key}": value for key, value in values.items()}
