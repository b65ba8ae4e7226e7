"""Nodes."""

from collections.abc import Sequence

from steppe_cli.output.terminal import fields, heading, table
from steppe_cli.output.units import format_duration, format_time, short_id, size
from steppe_cli.views.devices import show_devices
from steppe_model.node_protocol.calls import HostUsage
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node


def eligibility(node: Node) -> str:
    return "eligible" if node.eligible else "ineligible"


def show_nodes(found: Sequence[Node], verbose: bool, running: dict[str, int] | None = None) -> None:
    header = "ID|Node Pool|DC|Name|Class|Drain|Eligibility|Status"
    if running is not None:
        header += "|Running Allocs"
    rows = []
    for node in found:
        facts = node.facts
        row: list[object] = [short_id(node.id, verbose), facts.pool, facts.datacenter, facts.name]
        row += [facts.node_class, node.drain is not None, eligibility(node), node.status]
        if running is not None:
            row.append(running.get(node.id, 0))
        rows.append(row)
    table(header, rows, empty="No nodes registered")


def _drain_text(node: Node) -> str:
    if node.drain is None:
        return "false"
    deadline = (
        f"deadline {format_time(node.drain.force_at)}" if node.drain.force_at else "no deadline"
    )
    ignoring = "; ignoring system jobs" if node.drain.ignore_system_jobs else ""
    return f"true; {deadline}{ignoring}"


def show_header(node: Node) -> None:
    facts = node.facts
    fields(
        [
            ("ID", node.id),
            ("Name", facts.name),
            ("Node Pool", facts.pool),
            ("Class", facts.node_class),
            ("DC", facts.datacenter),
            ("Drain", _drain_text(node)),
            ("Eligibility", eligibility(node)),
            ("Status", node.status),
            ("Host Volumes", ",".join(sorted(facts.host_volumes))),
            ("Driver Status", ",".join(sorted(n for n, d in facts.drivers.items() if d.healthy))),
        ]
    )


def show_details(node: Node, allocations: Sequence[Allocation], usage: HostUsage | None) -> None:
    heading("Drivers")
    drivers = sorted(node.facts.drivers.items())
    table(
        "Driver|Detected|Healthy|Message",
        ((name, each.detected, each.healthy, each.description) for name, each in drivers),
    )
    heading("Node Events")
    events = ((format_time(each.time), each.subsystem, each.message) for each in node.events[::-1])
    table("Time|Subsystem|Message", events)
    heading("Allocated Resources")
    grants = [each.grant for each in allocations if each.live]
    capacity, reserved = node.facts.capacity, node.facts.reserved
    cpu = f"{sum(grant.cpu for grant in grants)}/{capacity.cpu - reserved.cpu} MHz"
    memory_mb, disk_mb = sum(g.memory_mb for g in grants), sum(g.disk_mb for g in grants)
    memory = _used_of_total(memory_mb << 20, (capacity.memory_mb - reserved.memory_mb) << 20)
    disk = _used_of_total(disk_mb << 20, (capacity.disk_mb - reserved.disk_mb) << 20)
    table("CPU|Memory|Disk", [(cpu, memory, disk)])
    if usage:
        heading("Host Resource Utilization")
        row = (
            f"{usage.cpu_mhz:.0f}/{capacity.cpu} MHz",
            _used_of_total(usage.memory_used, usage.memory_total),
            _used_of_total(usage.disk_used, usage.disk_total),
            format_duration(usage.uptime_s),
        )
        table("CPU|Memory|Disk|Uptime", [row])
    if node.facts.devices:
        show_devices(node.facts.devices, grants)


def show_facts(node: Node) -> None:
    for title, values in (("Attributes", node.facts.attributes), ("Meta", node.facts.meta)):
        heading(title)
        fields(sorted(values.items()))


def _used_of_total(used: int, total: int) -> str:
    return f"{size(used)}/{size(total)}"
