"""A task's own settings and its resources."""

from steppe_model.errors import quoted, suggestion
from steppe_model.literals import choices
from steppe_model.spec.drivers import DRIVERS
from steppe_model.spec.job import Group, Job
from steppe_model.spec.task import NO_MEMORY_CAP, LifecycleHook, Numa, NumaAffinity, Resources, Task
from steppe_model.validation.devices import check_devices
from steppe_model.validation.drivers import check_driver
from steppe_model.validation.files import check_artifact, check_templates
from steppe_model.validation.names import (
    check_inside_allocation,
    check_name,
    check_signal,
    check_task_name,
    check_variables,
)
from steppe_model.validation.place import Place
from steppe_model.validation.policies import check_restart
from steppe_model.validation.references import Declared
from steppe_model.validation.results import check_results
from steppe_model.validation.rules import check_rules
from steppe_model.validation.services import check_services

_MIN_MEMORY_MB = 10
_MAX_CORES = 4096


def check_task(job: Job, group: Group, task: Task, declared: Declared, at: Place) -> None:
    check_task_name(task.name, at / "name")
    check_driver(task, declared, at)
    if task.user:
        check_name(task.user, at / "user", "user")
    for field, variables in (("env", task.env), ("meta", task.meta)):
        if variables:
            check_variables(variables, at / field)
            declared.check_references(variables, at / field)
    _check_resources(job, task.resources, at / "resources")
    check_rules(job, task.constraints, task.affinities, at, level="task")
    if task.restart and task.restart != group.restart:
        check_restart(task.restart, at / "restart")
    _check_lifecycle(task, at)
    (at / "logs").between("max_files", task.logs.max_files, 1)
    (at / "logs").between("max_file_size_mb", task.logs.max_file_size_mb, 1, label="max_file_size")
    check_services(task.services, declared, at, task)
    check_templates(task.templates, declared, at)
    for artifact, place in at.each("artifacts", task.artifacts):
        check_artifact(artifact, declared, place)
    _check_mounts(task, declared, at)
    check_results(job, task, declared, at)
    if task.dispatch_payload_file:
        place = at / "dispatch_payload_file"
        check_inside_allocation(task.dispatch_payload_file, place, start="task/local")


def _check_lifecycle(task: Task, at: Place) -> None:
    at.duration("kill_timeout", task.kill_timeout)
    at.duration("shutdown_delay", task.shutdown_delay)
    if task.kill_signal:
        check_signal(task.kill_signal, at / "kill_signal")
    if task.lifecycle:
        hooks = choices(LifecycleHook)
        (at / "lifecycle").one_of("hook", task.lifecycle.hook, hooks, "lifecycle hook")
        if task.lifecycle.sidecar and task.lifecycle.hook == "poststop":
            (at / "lifecycle" / "sidecar").wrong("a poststop task cannot be a sidecar")


def _check_mounts(task: Task, declared: Declared, at: Place) -> None:
    for mount, place in at.each("volume_mounts", task.volume_mounts):
        place.declared("volume", mount.volume, declared.volumes, "volume")
        check_name(mount.destination, place / "destination", "a mount's destination", 4096)
        if ".." in mount.destination.split("/"):
            (place / "destination").wrong('the destination of a mount may not hold ".."')
        if (spec := DRIVERS.get(task.driver)) and not spec.isolates_files:
            able = " or ".join(name for name, other in DRIVERS.items() if other.isolates_files)
            place.wrong(f"{spec.name} tasks see the host's files and cannot mount; use {able}")


def _check_resources(job: Job, resources: Resources, at: Place) -> None:
    at.between("cores", resources.cores, 0, _MAX_CORES)
    if not resources.cores:
        at.between("cpu", resources.cpu, 1)
    elif resources.cpu:
        (at / "cores").wrong("set cpu or cores, not both")
    at.between("memory_mb", resources.memory_mb, _MIN_MEMORY_MB, label="memory")
    if resources.memory_max_mb not in (0, NO_MEMORY_CAP):
        at.between(
            "memory_max_mb", resources.memory_max_mb, resources.memory_mb, label="memory_max"
        )
    at.between("secrets_mb", resources.secrets_mb, 0, label="secrets")
    check_devices(job, resources.devices, at)
    if resources.numa:
        _check_numa(resources.numa, resources, at / "numa")


def _check_numa(numa: Numa, resources: Resources, at: Place) -> None:
    at.one_of("affinity", numa.affinity, choices(NumaAffinity), "NUMA affinity")
    if numa.affinity != "none" and not resources.cores:
        at.wrong("a numa block needs cores in place of cpu")
    if numa.devices and numa.affinity != "require":
        (at / "devices").wrong('devices in a numa block need affinity "require"')
    requested = {device.name for device in resources.devices}
    for name, place in at.each("devices", numa.devices):
        if name not in requested:
            place.wrong(f"the task has no device block {quoted(name)}{suggestion(name, requested)}")
