"""Nodes, as list entries and in full."""

from steppe_model.api.nodes import Allocated
from steppe_model.base import SECOND
from steppe_model.state.node import DeviceGroup, Drain, LastDrain, Node, NodeFacts, Topology
from steppe_nomad_json import Json
from steppe_nomad_json.values import time_text


def node_stub(node: Node) -> Json:
    facts = node.facts
    return {
        "ID": node.id,
        "Name": facts.name,
        "Address": node.http_address.rpartition(":")[0].strip("[]"),
        "Datacenter": facts.datacenter,
        "NodeClass": facts.node_class,
        "NodePool": facts.pool,
        "Version": facts.attributes.get("nomad.version", ""),
        "Drain": node.drain is not None,
        "LastDrain": _last_drain_json(node.last_drain) if node.last_drain else None,
        "SchedulingEligibility": "eligible" if node.eligible else "ineligible",
        "Status": node.status,
        "StatusDescription": "",
        "Drivers": _drivers_json(node),
        "HostVolumes": {
            name: {"Name": name, "Path": volume.path, "ReadOnly": volume.read_only}
            for name, volume in facts.host_volumes.items()
        },
        "CreateIndex": node.create_index,
        "ModifyIndex": node.modify_index,
    }


def node_json(node: Node) -> Json:
    facts = node.facts
    events = [
        {
            "Message": event.message,
            "Subsystem": event.subsystem,
            "Details": None,
            "Timestamp": time_text(event.time),
        }
        for event in node.events
    ]
    return {
        **node_stub(node),
        **node_resources(facts),
        "HTTPAddr": node.http_address,
        "TLSEnabled": False,
        "Attributes": facts.attributes,
        "Meta": facts.meta,
        "Links": {},
        "ComputedClass": node.computed_class,
        "DrainStrategy": _drain_json(node.drain) if node.drain else None,
        "StatusUpdatedAt": node.status_time // SECOND,
        "Events": events,
        "HostNetworks": {
            network.name: {"Name": network.name, "Interface": network.device}
            for network in facts.networks
            if network.name != "default"
        },
        "CSIControllerPlugins": {},
        "CSINodePlugins": {},
    }


def node_resources(facts: NodeFacts) -> Json:
    capacity, reserved = facts.capacity, facts.reserved
    topology = facts.topology or Topology()
    cores = sorted(core for numa in topology.numa_nodes for core in numa.cores)
    networks = [{"Mode": "host", "Device": n.device, "IP": n.address} for n in facts.networks]
    return {
        "NodeResources": {
            "Cpu": {
                "CpuShares": capacity.cpu,
                "TotalCpuCores": len(cores),
                "ReservableCpuCores": cores,
            },
            "Memory": {"MemoryMB": capacity.memory_mb},
            "Disk": {"DiskMB": capacity.disk_mb},
            "Networks": networks,
            "Devices": [_devices_json(group) for group in facts.devices] or None,
            "MinDynamicPort": capacity.min_dynamic_port,
            "MaxDynamicPort": capacity.max_dynamic_port,
        },
        "ReservedResources": {
            "Cpu": {"CpuShares": reserved.cpu, "ReservedCpuCores": reserved.cores or None},
            "Memory": {"MemoryMB": reserved.memory_mb},
            "Disk": {"DiskMB": reserved.disk_mb},
            "Networks": {"ReservedHostPorts": ",".join(map(str, reserved.ports))},
        },
    }


def allocated_json(held: Allocated) -> Json:
    return {
        "Allocations": held.allocations,
        "CPU": held.cpu,
        "MemoryMB": held.memory_mb,
        "DiskMB": held.disk_mb,
    }


def _devices_json(group: DeviceGroup) -> Json:
    return {
        "Vendor": group.vendor,
        "Type": group.type,
        "Name": group.model,
        "Instances": [{"ID": instance, "Healthy": True} for instance in group.ids],
        "Attributes": {name: {"String": value} for name, value in group.attributes.items()},
        **({"Count": group.count} if group.count else {}),
    }


def _drivers_json(node: Node) -> Json:
    return {
        name: {
            "Detected": driver.detected,
            "Healthy": driver.healthy,
            "HealthDescription": driver.description,
            "UpdateTime": time_text(node.status_time),
            "Attributes": None,
        }
        for name, driver in node.facts.drivers.items()
    }


def _drain_json(drain: Drain) -> Json:
    return {
        "Deadline": drain.deadline,
        "IgnoreSystemJobs": drain.ignore_system_jobs,
        "ForceDeadline": time_text(drain.force_at),
        "AwaitedDisks": drain.awaited_disks or None,
        "StartedAt": time_text(drain.started_at),
    }


def _last_drain_json(drain: LastDrain) -> Json:
    return {
        "Status": drain.status,
        "StartedAt": time_text(drain.started_at),
        "UpdatedAt": time_text(drain.updated_at),
        "AccessorID": "",
        "Meta": drain.meta or None,
        "DisksLeft": drain.disks_left or None,
    }
