"""A group's own settings, its network and its volumes."""

from ipaddress import ip_address

from steppe_model.addresses import LAST_PORT
from steppe_model.errors import quoted
from steppe_model.literals import choices
from steppe_model.spec.drivers import DRIVERS
from steppe_model.spec.job import EphemeralDisk, Group, Job, Network, NetworkMode
from steppe_model.validation import limits
from steppe_model.validation.gang_start import check_gang_start
from steppe_model.validation.names import check_name, check_variables
from steppe_model.validation.place import Place
from steppe_model.validation.policies import check_policies
from steppe_model.validation.references import Declared
from steppe_model.validation.rules import check_rules, check_spreads
from steppe_model.validation.scaling import check_scaling
from steppe_model.validation.services import check_services
from steppe_model.validation.tasks import check_task
from steppe_model.validation.unsupported import refusal


def check_group(job: Job, group: Group, at: Place) -> None:
    check_name(group.name, at / "name", "a group's name")
    at.between("count", group.count, 0, limits.MAX_COUNT)
    if job.runs_on_every_node and group.count > 1:
        (at / "count").wrong(f"a {job.type} job runs once on each node, so count must be 0 or 1")
    check_variables(group.meta, at / "meta")
    check_rules(job, group.constraints, group.affinities, at, level="group")
    check_spreads(job, group.spreads, at)
    check_policies(job, group, at)
    _check_disk(group.ephemeral_disk, at / "ephemeral_disk")
    at.duration("shutdown_delay", group.shutdown_delay)
    at.duration("max_run_duration", group.max_run_duration)
    if group.max_run_duration and job.type in ("service", "system"):
        (at / "max_run_duration").wrong("max_run_duration is for batch and sysbatch jobs")
    if group.scaling:
        check_scaling(job, group, group.scaling, at / "scaling")
    if group.network:
        _check_network(group, group.network, at / "network")
    check_gang_start(group, at)
    _check_volumes(job, group, at)
    declared = Declared(group)
    check_services(group.services, declared, at, task=None)
    _check_tasks(job, group, declared, at)


def _check_tasks(job: Job, group: Group, declared: Declared, at: Place) -> None:
    at.required("tasks", group.tasks, f"group {quoted(group.name)} needs at least one task")
    if not at.at_most("tasks", group.tasks, limits.MAX_TASKS):
        return
    at.distinct("tasks", (task.name for task in group.tasks), "task")
    if group.tasks and all(task.lifecycle for task in group.tasks):
        at.wrong(f"group {quoted(group.name)} needs a main task: one with no lifecycle block")
    leader = None
    for task, place in at.each("tasks", group.tasks):
        if task.leader and leader:
            (place / "leader").wrong(f"task {quoted(leader.name)} is already the group's leader")
        elif task.leader:
            leader = task
        check_task(job, group, task, declared, place)


def _check_disk(disk: EphemeralDisk, at: Place) -> None:
    at.between("size_mb", disk.size_mb, 10, label="size")
    at.duration("migrate_timeout", disk.migrate_timeout)
    if not disk.migrate and disk.migrate_timeout != EphemeralDisk().migrate_timeout:
        (at / "migrate_timeout").wrong("migrate_timeout needs migrate = true")


def _check_network(group: Group, network: Network, at: Place) -> None:
    if network.mode.startswith("cni/"):
        (at / "mode").wrong(refusal("cni", f"mode = {quoted(network.mode)}"))
    else:
        at.one_of("mode", network.mode, choices(NetworkMode), "network mode")
    known = (task for task in group.tasks if task.driver in DRIVERS)  # others are refused anyway
    outside = next((task for task in known if not DRIVERS[task.driver].isolates_network), None)
    if network.mode == "bridge" and outside:
        (at / "mode").wrong(
            f'mode "bridge" is for docker tasks, but {quoted(outside.name)} uses '
            f'{outside.driver}; use mode "host"'
        )
    if network.hostname and network.mode == "host":
        (at / "hostname").wrong('hostname needs mode "bridge"')
    if network.dns and outside:
        (at / "dns").wrong(
            f"dns is for docker tasks, but {quoted(outside.name)} uses {outside.driver}"
        )
    if network.dns:
        for server, place in (at / "dns").each("servers", network.dns.servers):
            if "${" not in server and not _is_address(server):
                place.wrong(f"the DNS server {quoted(server)} is not an IP address")
    if at.at_most("ports", network.ports, limits.MAX_PORTS):
        _check_ports(network, at)


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _check_ports(network: Network, at: Place) -> None:
    at.distinct("ports", (port.label for port in network.ports), "port")
    holders: dict[tuple[str, int], str] = {}
    for port, place in at.each("ports", network.ports):
        check_name(port.label, place / "label", "a port's label")
        if "=" in port.label:
            (place / "label").wrong("a port's label may not hold =")
        check_name(port.host_network, place / "host_network", "host_network")
        place.between("static", port.static, 0, LAST_PORT)
        place.between("to", port.to, -1, LAST_PORT)
        holder = holders.setdefault((port.host_network, port.static), port.label)
        if port.static and holder != port.label:
            (place / "static").wrong(f"port {port.static} is already taken by {quoted(holder)}")


def _check_volumes(job: Job, group: Group, at: Place) -> None:
    at.distinct("volumes", (volume.name for volume in group.volumes), "volume")
    for volume, place in at.each("volumes", group.volumes):
        check_name(volume.name, place / "name", "a volume's name")
        check_name(volume.source, place / "source", "a volume's source")
        if volume.per_alloc and job.runs_on_every_node:
            (place / "per_alloc").wrong(f"a {job.type} job cannot use per_alloc")
        if volume.per_alloc and group.update and group.update.canary:
            (place / "per_alloc").wrong("per_alloc cannot be combined with canaries")
