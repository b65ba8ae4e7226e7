"""A task as a request to create a container, held to what the agent allows."""

from steppe_client.config import DockerConfig
from steppe_client.context import TaskContext
from steppe_client.drivers.docker.engine import Json
from steppe_client.drivers.docker.mounts import mount_options
from steppe_model.errors import InvalidError
from steppe_model.spec.docker_settings import (
    DEFAULT_CAPABILITIES,
    TIGHTENING_OPTIONS,
    DockerSettings,
)
from steppe_model.spec.task import NO_MEMORY_CAP

MB = 1024 * 1024
_CPU_PERIOD_US = 100_000
_LEAST_QUOTA_US = 1000
_CPU_SHARES = (2, 262_144)


def container_request(context: TaskContext, settings: DockerSettings, config: DockerConfig) -> Json:
    """All but the image, the network, logging and the driver's own labels."""
    mapped = {f"NOMAD_PORT_{label}": str(port) for label, port in settings.port_map.items()}
    request: Json = {
        "Cmd": [*filter(None, [settings.command]), *settings.args] or None,
        "Env": [f"{name}={value}" for name, value in (context.env | mapped).items()],
        "User": context.interpolate(context.task.user),
        "WorkingDir": settings.work_dir,
        "OpenStdin": settings.interactive,
        "Labels": settings.labels,
        "HostConfig": _privileges(settings, config)
        | mount_options(context, settings, config)
        | _limits(context, settings)
        | {"Init": settings.init or None},
    }
    if settings.entrypoint is not None:
        request["Entrypoint"] = settings.entrypoint or [""]  # the engine's way to say "none"
    if settings.healthchecks.disable:
        request["Healthcheck"] = {"Test": ["NONE"]}
    return request


def _privileges(settings: DockerSettings, config: DockerConfig) -> Json:
    wanted = {
        "privileged": settings.privileged,
        'pid_mode "host"': settings.pid_mode == "host",
        'ipc_mode "host"': settings.ipc_mode == "host",
        'uts_mode "host"': settings.uts_mode == "host",
        f'network_mode "{settings.network_mode}"': ":" in settings.network_mode,
        "this security_opt": not set(settings.security_opt).issubset(TIGHTENING_OPTIONS),
    }
    for setting, asked in wanted.items():
        if asked and not config.allow_privileged:
            raise InvalidError(
                f"{setting} is not allowed on this node: its docker plugin needs "
                "allow_privileged = true"
            )
    return _capabilities(settings, config) | {
        "Privileged": settings.privileged,
        "PidMode": settings.pid_mode,
        "IpcMode": settings.ipc_mode,
        "UTSMode": settings.uts_mode,
        "SecurityOpt": settings.security_opt,
        "GroupAdd": settings.group_add,
        "ReadonlyRootfs": settings.readonly_rootfs,
        "Sysctls": settings.sysctl,
    }


def _capabilities(settings: DockerSettings, config: DockerConfig) -> Json:
    allowed, added, dropped, defaults = (
        {name.upper().removeprefix("CAP_") for name in names}
        for names in (config.allow_caps, settings.cap_add, settings.cap_drop, DEFAULT_CAPABILITIES)
    )
    if "ALL" not in allowed:
        if refused := sorted(added - allowed):
            raise InvalidError(
                f"cap_add {', '.join(refused).lower()} is not allowed on this node: "
                "its docker plugin's allow_caps must list it"
            )
        defaults &= allowed
    if "ALL" in added:
        return {"CapAdd": ["ALL"], "CapDrop": sorted(dropped - {"ALL"})}
    kept = set() if "ALL" in dropped else defaults - dropped
    return {} if settings.privileged else {"CapAdd": sorted(kept | added), "CapDrop": ["ALL"]}


def _limits(context: TaskContext, settings: DockerSettings) -> Json:
    grant = context.grant
    most = max(grant.memory_mb, grant.memory_max_mb, settings.memory_hard_limit) * MB
    if grant.memory_max_mb == NO_MEMORY_CAP:
        most = 0
    limits: Json = {
        "Memory": most,
        "MemorySwap": most,  # memory and swap together, so no swap
        "MemoryReservation": grant.memory_mb * MB if most != grant.memory_mb * MB else 0,
        "CpuShares": min(max(grant.cpu, _CPU_SHARES[0]), _CPU_SHARES[1]),
        "CpusetCpus": ",".join(map(str, grant.cores)),
        "PidsLimit": settings.pids_limit or None,
        "ShmSize": settings.shm_size,
        "Ulimits": [_ulimit(name, limit) for name, limit in settings.ulimit.items()],
    }
    if settings.cpu_hard_limit:
        limits |= {"CpuPeriod": _CPU_PERIOD_US, "CpuQuota": _cpu_quota(context)}
    if gpus := grant.nvidia_gpus:
        limits["DeviceRequests"] = [
            {"Driver": "nvidia", "DeviceIDs": gpus, "Capabilities": [["gpu"]]}
        ]
    return limits


def _ulimit(name: str, limit: str) -> Json:
    soft, _, hard = limit.partition(":")
    return {"Name": name, "Soft": int(soft), "Hard": int(hard or soft)}


def _cpu_quota(context: TaskContext) -> int:
    cores, compute = (
        int(context.node_values[f"attr.cpu.{name}"]) for name in ("numcores", "totalcompute")
    )
    return max(_CPU_PERIOD_US * context.grant.cpu * cores // compute, _LEAST_QUOTA_US)


def log_config(context: TaskContext, settings: DockerSettings, podman: bool) -> Json:
    """The engine's copy bridges an absence of the agent, so it is as large as the task's logs."""
    logs = context.task.logs
    if settings.logging:
        return {"Type": settings.logging.type, "Config": settings.logging.config}
    if logs.disabled:
        return {"Type": "none"}
    if podman:  # it does not rotate: it empties its one file when that is full
        size = logs.max_file_size_mb * max(logs.max_files, 2)
        return {"Type": "json-file", "Config": {"max-size": f"{size}m"}}
    rotation = {"max-size": f"{logs.max_file_size_mb}m", "max-file": str(max(logs.max_files, 2))}
    # Not json-file, which replaces every byte that is not UTF-8.
    return {"Type": "local", "Config": rotation | {"compress": "false"}}
