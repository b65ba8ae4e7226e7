"""The drivers, and the settings that each takes in a task's config block."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from steppe_model.durations import parse_duration
from steppe_model.errors import InvalidError
from steppe_model.task import Task
from steppe_model.validation.place import Place, nearest, quoted
from steppe_model.validation.references import Declared
from steppe_model.validation.unsupported import refusal


class Kind(NamedTuple):
    """The type of a setting's value."""

    called: str
    accepts: Callable[[Any], bool]


class Block(NamedTuple):
    """Settings, written as one map or, as HCL gives blocks, as a list of maps."""

    settings: Mapping[str, "Kind | Block"]
    required: tuple[str, ...] = ()
    repeats: bool = False


def _is_text(value: Any) -> bool:
    return isinstance(value, str | int | float) and "\0" not in str(value)


def _maps(value: Any) -> list[dict[str, Any]] | None:
    maps = value if isinstance(value, list) else [value]
    return maps if all(isinstance(each, dict) for each in maps) else None


def _is_text_map(value: Any) -> bool:
    maps = _maps(value)
    return maps is not None and all(_is_text(v) for each in maps for v in each.values())


def _is_duration(value: Any) -> bool:
    try:
        parse_duration(value if isinstance(value, str) else "")
    except InvalidError:
        return False
    return True


TEXT = Kind("a string", _is_text)
TEXTS = Kind("a list of strings", lambda v: isinstance(v, list) and all(map(_is_text, v)))
TEXT_MAP = Kind("a map of strings", _is_text_map)
SWITCH = Kind("true or false", lambda value: isinstance(value, bool))
NUMBER = Kind("a whole number", lambda value: type(value) is int)
DURATION = Kind('a duration such as "5m"', _is_duration)

ABSOLUTE_PATH = Kind("an absolute path", lambda v: _is_text(v) and str(v).startswith(("/", "${")))


def _choice(*names: str) -> Kind:
    return Kind(" or ".join(map(quoted, names)), lambda value: value in names)


def _within(low: int, high: int) -> Kind:
    return Kind(f"from {low} to {high}", lambda v: type(v) is int and low <= v <= high)


_PROCESS = {"command": TEXT, "args": TEXTS, "work_dir": ABSOLUTE_PATH}
_RAW_EXEC = Block(
    {**_PROCESS, "oom_score_adj": _within(0, 1000), "denied_envvars": TEXTS},
    required=("command",),
)
_EXEC = Block(
    {**_PROCESS, "pid_mode": _choice("private", "host"), "ipc_mode": _choice("private", "host")},
    required=("command",),
)
_MOUNT = Block(
    {"type": TEXT, "source": TEXT, "target": TEXT, "readonly": SWITCH},
    required=("target",),
    repeats=True,
)
_DOCKER = Block(
    {
        "image": TEXT,
        "command": TEXT,
        "args": TEXTS,
        "entrypoint": TEXTS,
        "work_dir": TEXT,
        "ports": TEXTS,
        "volumes": TEXTS,
        "mount": _MOUNT,
        "network_mode": TEXT,
        "port_map": TEXT_MAP,
        "force_pull": SWITCH,
        "hostname": TEXT,
        "privileged": SWITCH,
        "cap_add": TEXTS,
        "cap_drop": TEXTS,
        "interactive": SWITCH,
        "image_pull_timeout": DURATION,
        "auth": Block({"username": TEXT, "password": TEXT, "server_address": TEXT}),
    },
    required=("image",),
)
DRIVERS = {"raw_exec": _RAW_EXEC, "exec": _EXEC, "docker": _DOCKER}
_REFUSED_DRIVERS = ("java", "qemu", "podman", "exec2")


def check_driver(task: Task, declared: Declared, at: Place) -> None:
    if not task.driver:
        at.wrong(f"task {quoted(task.name)} needs a driver: one of {', '.join(DRIVERS)}")
    elif task.driver in _REFUSED_DRIVERS:
        (at / "driver").wrong(refusal(task.driver))
    elif task.driver not in DRIVERS:
        at.one_of("driver", task.driver, DRIVERS)
    else:
        config = at / "config"
        _check_block(task.config, DRIVERS[task.driver], config, f"the {task.driver} driver")
        declared.check_references(task.config, config)
        if task.driver == "docker":
            _check_docker_ports(task.config, declared, config)


def _check_block(values: dict[str, Any], block: Block, at: Place, owner: str) -> None:
    for key in block.required:
        if values.get(key) in (None, ""):
            at.wrong(f"{owner} needs {key}")
    for key, value in values.items():
        setting = block.settings.get(key)
        if setting is None:
            hint = nearest(key, block.settings) or f"; it has {', '.join(block.settings)}"
            (at / key).wrong(f"{owner} has no setting {quoted(key)}{hint}")
        elif value is None:
            continue
        elif isinstance(setting, Block):
            _check_nested(key, value, setting, at / key)
        elif not setting.accepts(value):
            (at / key).wrong(f"{key} must be {setting.called}")


def _check_nested(key: str, value: Any, block: Block, at: Place) -> None:
    maps = _maps(value)
    if maps is None:
        at.wrong(f"{key} must be a block")
        return
    if len(maps) > 1 and not block.repeats:
        at.wrong(f"only one {key} block is allowed")
    for position, each in enumerate(maps):
        _check_block(each, block, at / position if isinstance(value, list) else at, key)


def _check_docker_ports(config: dict[str, Any], declared: Declared, at: Place) -> None:
    if TEXTS.accepts(config.get("ports")):
        for label in map(str, config["ports"]):
            if "${" not in label:
                at.declared("ports", label, declared.ports, "port")
    for mapping in _maps(config.get("port_map")) or ():
        for label in mapping:
            at.declared("port_map", label, declared.ports, "port")
