"""A job record to the JSON of Nomad's API."""

from collections.abc import Callable
from typing import Any

from steppe_jobspec.schema import jobs, resources
from steppe_jobspec.schema.coercion import plain
from steppe_jobspec.schema.table import BLOCKS, BOOKKEEPING, MAPS, Block, Kind, Setting
from steppe_model.base import Record
from steppe_model.spec.job import Group, Job, Network, Periodic, Scaling, Volume
from steppe_model.spec.task import Resources, Service, Task, Template, VolumeMount

Json = dict[str, Any]

_ZERO_IS_SET = {"max_failures"}


def job_to_json(job: Job) -> Json:
    """The job as `GET /v1/job/:id` shows it, less the cluster's bookkeeping."""
    return _encode(jobs.JOB, job)


def _encode(block: Block, record: Record) -> Json:
    data: Json = {}
    for key, setting in block.by_key.items():
        if isinstance(setting.target, str):
            value = getattr(record, setting.target)
            is_set = value or (setting.target in _ZERO_IS_SET and value is not None)
            if is_set or setting.printed_blank:
                data[key] = _value(setting, value)
        elif setting.target is not BOOKKEEPING and setting.printed_blank:
            data[key] = block.blank[key]
    if rest := _REST.get(type(record)):
        data.update(rest(record))
    return data


def _value(setting: Setting, value: Any) -> Any:
    kind = setting.kind
    if kind is Kind.ELEMENTS:
        return [dict(each.meta) for each in value]
    if kind is Kind.DEPENDENCIES:
        return [{"Name": each.name, "Condition": each.condition} for each in value]
    if kind not in (*BLOCKS, *MAPS, Kind.TEXTS):
        return value
    if not value:
        return None
    if setting.block is None:
        return plain(value)
    if kind is Kind.ONE:
        return _encode(setting.block, value)
    if kind is Kind.MANY:
        return [_encode(setting.block, item) for item in value]
    return {item.name: _encode(setting.block, item) for item in value}


def _job(job: Job) -> Json:
    """Groups hold the real update policies. Nomad shows two settings of one on the job too."""
    update: Json = {key: False if "Auto" in key else 0 for key in jobs.UPDATE.blank}
    update["HealthCheck"] = ""
    if job.groups and (policy := job.groups[0].update):
        update |= {"Stagger": policy.stagger, "MaxParallel": policy.max_parallel}
    return {"Update": update, "ConsulNamespace": "", "VaultNamespace": ""}


def _group(group: Group) -> Json:
    return {
        "Networks": [_encode(resources.NETWORK, group.network)] if group.network else None,
        "ShutdownDelay": group.shutdown_delay or None,
    }


def _network(network: Network) -> Json:
    ports = [_encode(resources.PORT, port) for port in network.ports]
    return {
        "ReservedPorts": [port for port in ports if port["Value"]] or None,
        "DynamicPorts": [port for port in ports if not port["Value"]] or None,
        "MBits": 0,
    }


def _task(task: Task) -> Json:
    file = task.dispatch_payload_file
    return {"DispatchPayload": {"File": file} if file else None}


_REST: dict[type[Record], Callable[[Any], Json]] = {
    Job: _job,
    Group: _group,
    Network: _network,
    Task: _task,
    Periodic: lambda _: {"Spec": "", "SpecType": "cron"},
    Resources: lambda _: {"DiskMB": 0, "IOPS": 0},
    Scaling: lambda _: {"Type": "horizontal"},
    Service: lambda _: {"Cluster": "default"},
    Template: lambda _: {"VaultGrace": 0},
    Volume: lambda _: {"Type": "host"},
    VolumeMount: lambda _: {"PropagationMode": "private", "SELinuxLabel": ""},
}
