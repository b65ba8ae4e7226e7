"""Placement rules, networks and what a task reserves."""

from steppe_jobspec.schema.table import (
    CUSTOM,
    Block,
    Ignored,
    Refused,
    flag,
    integer,
    many,
    number,
    one,
    refused_feature,
    text,
    texts,
)
from steppe_jobspec.schema.unsupported import CNI
from steppe_model.spec import job, task

_RULE = (
    text("attribute", "LTarget"),
    text("value", "RTarget"),
    text("operator", "Operand", preset="="),
)
# Each of these HCL settings stands for an operator and its operand.
_COMPARISONS = [
    text(name, "", CUSTOM)
    for name in (
        "version",
        "semver",
        "regexp",
        "set_contains_all",
        "set_contains_any",
        "set_contains",
    )
]
BALANCE = flag("balance_datacenters", "", CUSTOM)
CONSTRAINT = Block(
    task.Constraint,
    *_RULE,
    *_COMPARISONS,
    flag("is_set", "", CUSTOM),
    flag("is_not_set", "", CUSTOM),
    flag("distinct_hosts", "", CUSTOM),
    text("distinct_property", "", CUSTOM),
    BALANCE,
    zeros=True,
)
AFFINITY = Block(task.Affinity, *_RULE, integer("weight", blank=None), *_COMPARISONS, zeros=True)
CONSTRAINTS = many("constraint", "Constraints", CONSTRAINT, "constraints")
AFFINITIES = many("affinity", "Affinities", AFFINITY, "affinities")
_TARGET = Block(job.SpreadTarget, integer("percent"), label=text("value"), zeros=True)
SPREAD = Block(
    job.Spread,
    text("attribute", blank=""),
    integer("weight"),
    many("target", "SpreadTarget", _TARGET, "targets"),
)

PORT = Block(
    job.Port,
    integer("static", "Value"),
    integer("to"),
    text("host_network"),
    flag("ignore_collision", to=Refused("give each allocation a port of its own")),
    label=text("label"),
    zeros=True,
)
_CHOSEN_BY_NODE = Ignored("the node chooses the address")
NETWORK = Block(
    job.Network,
    text("mode"),
    text("device", to=_CHOSEN_BY_NODE),
    text("cidr", "CIDR", _CHOSEN_BY_NODE),
    text("ip", "IP", _CHOSEN_BY_NODE),
    one("dns", "DNS", Block(job.Dns, texts("servers"), texts("searches"), texts("options"))),
    many("", "ReservedPorts", PORT, CUSTOM),
    many("port", "DynamicPorts", PORT, CUSTOM),
    text("hostname"),
    integer("mbits", "MBits", Ignored("bandwidth is not scheduled"), blank=None),
    one("cni", "CNI", CNI, refused_feature("cni")),
    zeros=True,
)

_DEVICE = Block(
    task.DeviceRequest,
    integer("count"),
    number("fraction", printed_blank=False),
    integer("memory", "MemoryMB", "memory_mb", printed_blank=False),
    CONSTRAINTS,
    AFFINITIES,
    label=text("name", blank=""),
)
RESOURCES = Block(
    task.Resources,
    integer("cpu", "CPU"),
    integer("cores"),
    integer("memory", "MemoryMB", "memory_mb"),
    integer("memory_max", "MemoryMaxMB", "memory_max_mb"),
    integer("disk", "DiskMB", Refused("use ephemeral_disk { size } in the group")),
    many("network", "Networks", NETWORK, CUSTOM),
    many("device", "Devices", _DEVICE, "devices"),
    one("numa", "NUMA", Block(task.Numa, text("affinity"), texts("devices"), zeros=True)),
    integer("secrets", "SecretsMB", "secrets_mb"),
    integer("iops", "IOPS", Ignored("disk operations are not scheduled")),
)
LOGS = Block(
    task.LogConfig,
    integer("max_files"),
    integer("max_file_size", "MaxFileSizeMB", "max_file_size_mb"),
    flag("enabled", to=CUSTOM),
    flag("disabled"),
)
VOLUME_MOUNT = Block(
    task.VolumeMount,
    text("volume"),
    text("destination"),
    flag("read_only"),
    text("propagation_mode", to=Refused('mounts are always "private"', ("private",))),
    text("selinux_label", "SELinuxLabel", Refused("label the directory on the host")),
)
