"""Namespaces, pools, variables, services, servers and the scheduler's settings."""

from collections.abc import Iterable

from steppe_model.api.services import ServiceInstance, ServiceName
from steppe_model.state.cluster import (
    Guarantee,
    Namespace,
    NamespaceCapabilities,
    NodePool,
    SchedulerConfig,
    Server,
    Variable,
    VariableLock,
)
from steppe_model.validation.namespace_rules import allowed_access
from steppe_nomad_json import Json
from steppe_nomad_json.values import REGION, duration_text

CAPABILITY_FIELDS = {
    "EnabledTaskDrivers": "enabled_task_drivers",
    "DisabledTaskDrivers": "disabled_task_drivers",
    "EnabledNetworkModes": "enabled_network_modes",
    "DisabledNetworkModes": "disabled_network_modes",
}
GUARANTEE_FIELDS = {"CPU": "cpu", "MemoryMB": "memory_mb", "GPUs": "gpus"}


def scope_json(scope: Namespace | NodePool) -> Json:
    return {
        "Name": scope.name,
        "Description": scope.description,
        "Meta": scope.meta or None,
        "CreateIndex": scope.create_index,
        "ModifyIndex": scope.modify_index,
    }


def namespace_json(namespace: Namespace) -> Json:
    capabilities = namespace.capabilities or NamespaceCapabilities()
    lists = {key: getattr(capabilities, field) or None for key, field in CAPABILITY_FIELDS.items()}
    guarantee = namespace.guarantee or Guarantee()
    return scope_json(namespace) | {
        "Quota": namespace.quota or "",
        "Capabilities": lists if any(lists.values()) else None,
        "HostAccess": allowed_access(namespace),
        "Weight": namespace.weight or 1,
        "Guarantee": {key: getattr(guarantee, field) for key, field in GUARANTEE_FIELDS.items()},
    }


def pool_json(pool: NodePool) -> Json:
    return scope_json(pool) | {"SchedulerConfiguration": None}


def _lock_json(lock: VariableLock) -> Json:
    return {"ID": lock.id, "TTL": duration_text(lock.ttl), "LockDelay": duration_text(lock.delay)}


def variable_stub(variable: Variable) -> Json:
    return {
        "Namespace": variable.namespace,
        "Path": variable.path,
        "Lock": _lock_json(variable.lock) if variable.lock else None,
        "CreateIndex": variable.create_index,
        "ModifyIndex": variable.modify_index,
        "CreateTime": variable.create_time,
        "ModifyTime": variable.modify_time,
    }


def variable_json(variable: Variable) -> Json:
    return variable_stub(variable) | {"Items": variable.items}


def service_names_json(services: Iterable[ServiceName]) -> list[Json]:
    grouped: dict[str, list[Json]] = {}
    for each in services:
        grouped.setdefault(each.namespace, []).append({"ServiceName": each.name, "Tags": each.tags})
    return [{"Namespace": name, "Services": entries} for name, entries in grouped.items()]


def instance_json(instance: ServiceInstance) -> Json:
    endpoint = instance.endpoint
    return {
        "ID": endpoint.id,
        "ServiceName": endpoint.name,
        "Namespace": instance.namespace,
        "NodeID": instance.node_id,
        "Datacenter": instance.datacenter,
        "JobID": instance.job_id,
        "AllocID": instance.alloc_id,
        "Tags": endpoint.tags,
        "Address": endpoint.address,
        "Port": endpoint.port,
        "Passing": endpoint.passing,
        "FailingChecks": endpoint.failing_checks,
        "CreateIndex": instance.create_index,
        "ModifyIndex": instance.modify_index,
    }


def scheduler_json(config: SchedulerConfig) -> Json:
    return {
        "SchedulerAlgorithm": config.algorithm,
        "PreemptionConfig": {
            "SystemSchedulerEnabled": config.preempt_system,
            "SysBatchSchedulerEnabled": config.preempt_sysbatch,
            "ServiceSchedulerEnabled": config.preempt_service,
            "BatchSchedulerEnabled": config.preempt_batch,
        },
        "MemoryOversubscriptionEnabled": config.memory_oversubscription,
        "RejectJobRegistration": config.reject_job_registration,
        "PauseEvalBroker": config.pause_eval_broker,
        "CreateIndex": config.create_index,
        "ModifyIndex": config.modify_index,
    }


def member_name(name: str) -> str:
    return f"{name}.{REGION}"


def member_json(server: Server) -> Json:
    host, _, port = server.address.rpartition(":")
    host = host.strip("[]")
    return {
        "Name": member_name(server.name),
        "Addr": host,
        "Port": int(port or 0),
        "Status": "alive" if server.alive else "failed",
        "Tags": {
            "id": server.id,
            "role": "nomad",
            "region": REGION,
            "dc": server.tags.get("datacenter", ""),
            "build": server.tags.get("version", ""),
            "port": port,
            "rpc_addr": host,
            "raft_vsn": "3",
        },
    }


def peer_json(server: Server) -> Json:
    return {
        "ID": server.id,
        "Node": member_name(server.name),
        "Address": server.address,
        "Leader": server.leader,
        "Voter": server.voter,
        "RaftProtocol": "3",
    }
