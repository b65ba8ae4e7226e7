"""The `docker` driver. `docker_settings` reads its config."""

from collections.abc import Iterator

from steppe_model.spec.docker_settings import (
    DEFAULT_CAPABILITIES,
    TIGHTENING_OPTIONS,
    DockerSettings,
    docker_problems,
    read_docker_settings,
)
from steppe_model.spec.drivers.interface import Access, Config, DriverSpec, shared_namespaces

_OWN_NETWORKS = ("", "default", "bridge", "none")
_PRIORITY_LIMITS = ("rtprio", "nice")
# Other drivers connect from the engine, as root, and other options name its files.
_LOCAL_LOG_DRIVERS = ("json-file", "local", "journald", "none")
_LOG_OPTIONS = (
    *("max-size", "max-file", "compress", "mode", "max-buffer-size"),
    *("tag", "labels", "labels-regex", "env", "env-regex"),
)


def _port_labels(config: Config) -> Iterator[tuple[str, str]]:
    settings = read_docker_settings(config)
    yield from (("ports", label) for label in settings.ports)
    yield from (("port_map", label) for label in settings.port_map)


def _uses_host_network(config: Config) -> bool:
    mode = str(config.get("network_mode"))
    return mode == "host" or "${" in mode


def _host_access(config: Config) -> Iterator[Access]:
    yield from shared_namespaces(config)
    settings = read_docker_settings(config)
    yield from _privileges(settings)
    yield from _files(settings)
    yield from _engine(settings)


def _privileges(settings: DockerSettings) -> Iterator[Access]:
    if settings.privileged:
        yield Access("privileged", "privileged")
    for name in settings.cap_add:
        if name.lower().removeprefix("cap_") not in DEFAULT_CAPABILITIES:
            yield Access("capabilities", "cap_add", name)
    for name in settings.ulimit:
        if name.lower().removeprefix("rlimit_") in _PRIORITY_LIMITS or "${" in name:
            yield Access("capabilities", "ulimit", name)
    for option in settings.security_opt:
        if option not in TIGHTENING_OPTIONS:
            yield Access("security_options", "security_opt", option)
    if settings.network_mode not in _OWN_NETWORKS:
        yield Access("network", "network_mode", settings.network_mode)


def _files(settings: DockerSettings) -> Iterator[Access]:
    """The node keeps a relative source inside the allocation's directory."""
    for device in settings.devices:
        yield Access("devices", "the device", device.host_path)
    for volume in settings.volumes:
        if volume.startswith(("/", "${")):
            options = "".join(volume.split(":")[2:]).split(",")
            yield Access("paths", "the volume", volume, read_only="ro" in options)
    for mount in (*settings.mount, *settings.mounts):
        is_named_volume = mount.type == "volume" and mount.source
        if is_named_volume or mount.source.startswith(("/", "${")):
            yield Access("paths", "the mount", mount.source, read_only=mount.readonly)


def _engine(settings: DockerSettings) -> Iterator[Access]:
    if settings.load:  # an archive can retag the images that other jobs run
        yield Access("image_load", "load", settings.load)
    if logging := settings.logging:
        if logging.type not in _LOCAL_LOG_DRIVERS:
            yield Access("log_drivers", "the logging type", logging.type)
        for option in logging.config:
            if option not in _LOG_OPTIONS:
                yield Access("log_drivers", "the logging option", option)


DOCKER = DriverSpec(
    "docker",
    isolates_files=True,
    isolates_devices=True,
    isolates_network=True,
    kill_signal="SIGTERM",
    host_users=False,
    default_user="",
    allows_root=True,
    settings=DockerSettings.__struct_fields__,
    config_problems=docker_problems,
    port_labels=_port_labels,
    host_access=_host_access,
    uses_host_network=_uses_host_network,
)
