"""Jobs and groups."""

from steppe_jobspec.schema import tasks, unsupported
from steppe_jobspec.schema.resources import AFFINITIES, BALANCE, CONSTRAINTS, NETWORK, SPREAD
from steppe_jobspec.schema.services import SERVICES
from steppe_jobspec.schema.table import (
    CUSTOM,
    Block,
    Ignored,
    Refused,
    bookkeeping,
    dependencies,
    duration,
    elements,
    flag,
    integer,
    many,
    named,
    one,
    opaque,
    refused_feature,
    text,
    text_map,
    texts,
)
from steppe_model.spec import job

UPDATE = Block(
    job.UpdatePolicy,
    duration("stagger"),
    integer("max_parallel"),
    text("health_check"),
    duration("min_healthy_time"),
    duration("healthy_deadline"),
    duration("progress_deadline"),
    integer("canary"),
    flag("auto_revert"),
    flag("auto_promote"),
    flag("start_first", printed_blank=False),
)
RESCHEDULE = Block(
    job.ReschedulePolicy,
    integer("attempts"),
    duration("interval"),
    duration("delay"),
    text("delay_function"),
    duration("max_delay"),
    flag("unlimited"),
)
MIGRATE = Block(
    job.MigratePolicy,
    integer("max_parallel"),
    text("health_check"),
    duration("min_healthy_time"),
    duration("healthy_deadline"),
    flag("stop_first", printed_blank=False),
    flag("rebalance", printed_blank=False),
    duration("rebalance_delay", printed_blank=False),
)
VOLUME = Block(
    job.Volume,
    text("type", to=refused_feature("csi", "host")),
    text("source"),
    flag("read_only"),
    flag("sticky", to=Refused("keep the group with its data by a constraint")),
    text(
        "access_mode",
        to=Refused("use read_only or distinct_hosts", ("single-node-multi-writer",)),
    ),
    text("attachment_mode", to=Refused("a volume is always a directory", ("file-system",))),
    one("mount_options", "MountOptions", unsupported.MOUNT_OPTIONS, tasks.NO_CSI),
    flag("per_alloc"),
    label=text("name"),
    zeros=True,
)
_DISCONNECT = Block(
    job.DisconnectPolicy,
    duration("lost_after"),
    duration("stop_on_client_after"),
    flag("replace"),
    text("reconcile"),
)
_DISK = Block(
    job.EphemeralDisk,
    flag("sticky"),
    flag("migrate"),
    duration("migrate_timeout", printed_blank=False),
    integer("size", "SizeMB", "size_mb"),
)
SCALING = Block(
    job.Scaling,
    integer("min"),
    integer("max", required=True),
    opaque("policy"),
    flag("enabled"),
    text("type", to=Refused(tasks.COUNTS_ONLY.advice, ("horizontal",)), preset="horizontal"),
    integer("target_cpu", "TargetCPU", printed_blank=False),
    integer("target_memory", printed_blank=False),
    duration("cooldown", printed_blank=False),
    *tasks.SCALING_BOOKKEEPING,
)
# In HCL a job or group may hold these, and the document has them in each of its tasks.
_FOR_TASKS = (
    one("vault", "", unsupported.VAULT, CUSTOM),
    many("secret", "", unsupported.SECRET, CUSTOM),
)
_MAX_RUNNING = integer("max_running", printed_blank=False)
_DEPENDS_ON = dependencies("depends_on", printed_blank=False)
_SPREADS = many("spread", "Spreads", SPREAD, "spreads")

GROUP = Block(
    job.Group,
    integer("count"),
    CONSTRAINTS,
    AFFINITIES,
    many("task", "Tasks", tasks.TASK, "tasks"),
    _SPREADS,
    named("volume", "Volumes", VOLUME, "volumes"),
    one("restart", "RestartPolicy", tasks.RESTART),
    one("disconnect", "Disconnect", _DISCONNECT),
    one("reschedule", "ReschedulePolicy", RESCHEDULE),
    one("ephemeral_disk", "EphemeralDisk", _DISK),
    one("update", "Update", UPDATE),
    one("migrate", "Migrate", MIGRATE),
    many("network", "Networks", NETWORK, CUSTOM),
    text_map("meta"),
    SERVICES,
    duration("shutdown_delay"),
    duration("stop_after_client_disconnect", to=Refused("use disconnect { stop_on_client_after }")),
    duration("max_client_disconnect", to=Refused("use disconnect { lost_after }")),
    one("scaling", "Scaling", SCALING),
    tasks.CONSUL,
    flag("prevent_reschedule_on_lost", to=Refused("use disconnect { replace = false }")),
    duration("max_run_duration", printed_blank=False),
    elements("each", printed_blank=False),
    _MAX_RUNNING,
    integer("max_failures", printed_blank=False),
    _DEPENDS_ON,
    flag("gang", printed_blank=False),
    duration("gang_start_timeout", printed_blank=False),
    BALANCE,
    *_FOR_TASKS,
    label=text("name"),
)

PERIODIC = Block(
    job.Periodic,
    flag("enabled"),
    text("cron", "Spec", CUSTOM),
    texts("crons", "Specs"),
    text("", "SpecType", Refused('the only type is "cron"', ("cron",))),
    flag("prohibit_overlap"),
    text("time_zone"),
)
_PARAMETERIZED = Block(
    job.Parameterized,
    text("payload"),
    texts("meta_required"),
    texts("meta_optional"),
    _MAX_RUNNING,
    zeros=True,
)
_JOB_ID = text("id", "ID")
JOB = Block(
    job.Job,
    text("region"),
    text("namespace"),
    _JOB_ID,
    text("name"),
    text("type"),
    integer("priority"),
    flag("all_at_once"),
    texts("datacenters"),
    text("node_pool"),
    CONSTRAINTS,
    AFFINITIES,
    many("group", "TaskGroups", GROUP, "groups"),
    one("update", "Update", UPDATE, CUSTOM),
    one("multiregion", "Multiregion", unsupported.MULTIREGION, refused_feature("multiregion")),
    _SPREADS,
    one("periodic", "Periodic", PERIODIC),
    one("parameterized", "ParameterizedJob", _PARAMETERIZED),
    one("reschedule", "Reschedule", RESCHEDULE, CUSTOM),
    one("migrate", "Migrate", MIGRATE, CUSTOM),
    text_map("meta"),
    _DEPENDS_ON,
    one("ui", "UI", unsupported.UI, Ignored("descriptions and links are not shown")),
    bookkeeping("Stop"),
    bookkeeping("ParentID"),
    bookkeeping("Dispatched", False),
    bookkeeping("DispatchIdempotencyToken"),
    bookkeeping("Payload"),
    text("", "ConsulNamespace", Refused("there is no Consul; remove it")),
    text("", "VaultNamespace", tasks.USE_VARIABLES),
    *map(bookkeeping, ("NomadTokenID", "Status", "StatusDescription", "Stable", "Version")),
    *map(bookkeeping, ("SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex", "VersionTag")),
    bookkeeping("Author", printed=False),
    bookkeeping("Result", printed=False),
    many("task", "", tasks.TASK, CUSTOM),
    BALANCE,
    *_FOR_TASKS,
    label=_JOB_ID,
)
