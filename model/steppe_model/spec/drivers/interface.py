"""What a driver declares. A `Config` is a task's `config` block, before interpolation."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from steppe_model.errors import Problem, quoted

Config = dict[str, Any]
AccessKind = Literal[
    "privileged",
    "capabilities",
    "security_options",
    "processes",
    "network",
    "devices",
    "paths",
    "users",
    "log_drivers",
    "image_load",
]


class Access(NamedTuple):
    """Something of its node that a setting gives a task."""

    kind: AccessKind
    setting: str  # as a message names it
    value: str = ""
    read_only: bool = False  # of a path

    def __str__(self) -> str:
        if not self.value:
            return self.setting
        unknown = " (which may stand for anything)" if "${" in self.value else ""
        return f"{self.setting} {quoted(self.value)}{unknown}"


class Layer(NamedTuple):
    """How a node runs a layered driver's tasks, and finds out whether it can."""

    base: str
    translate: Callable[[Config], Config]  # to the base's config
    probe: tuple[str, ...]  # a command that must succeed on the node; empty if none is needed
    attributes: Callable[[str], dict[str, str]]  # from its output, named below `driver.<name>.`


class DriverSpec(NamedTuple):
    """A new driver must answer every question, so only `layer` has a default."""

    name: str
    isolates_files: bool  # a task sees /alloc, /local and /secrets, and not the host's files
    isolates_devices: bool  # a task sees only the devices that it was granted
    isolates_network: bool  # a task can have its own network, with its DNS and published ports
    kill_signal: str  # for a task that names none
    host_users: bool  # a task's `user` is an account of the node, and not of an image
    default_user: str  # under an agent that is root; empty for the agent's or the image's own
    allows_root: bool
    settings: Collection[str]  # the keys of its config
    config_problems: Callable[[Config], Iterable[Problem]]  # paths start below `config`
    port_labels: Callable[[Config], Iterable[tuple[str, str]]]  # to publish, with their settings
    host_access: Callable[[Config], Iterable[Access]]  # beyond what it confines a task to
    uses_host_network: Callable[[Config], bool]
    layer: Layer | None = None


def shared_namespaces(config: Config) -> Iterator[Access]:
    for key in ("pid_mode", "ipc_mode", "uts_mode"):
        mode = config.get(key)
        if mode not in (None, "", "private", "none"):
            yield Access("processes", key, str(mode))
