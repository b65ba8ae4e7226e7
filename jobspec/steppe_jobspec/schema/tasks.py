"""Tasks."""

from steppe_jobspec.schema import unsupported
from steppe_jobspec.schema.resources import AFFINITIES, CONSTRAINTS, LOGS, RESOURCES, VOLUME_MOUNT
from steppe_jobspec.schema.services import SERVICES
from steppe_jobspec.schema.table import (
    CUSTOM,
    Block,
    Ignored,
    Refused,
    bookkeeping,
    duration,
    flag,
    integer,
    many,
    one,
    opaque,
    refused_feature,
    text,
    text_map,
    texts,
)
from steppe_model.base import SECOND
from steppe_model.spec import task

USE_VARIABLES = refused_feature("vault")
NO_CSI = refused_feature("csi")
COUNTS_ONLY = Refused("only a group's count is scaled; put a scaling block in the group")
_NO_IDENTITY = refused_feature(
    "identity", {}, {"Name": "default"}, {"Name": "default", "Audience": ["nomadproject.io"]}
)
CONSUL = one(
    "consul", "Consul", unsupported.CONSUL, refused_feature("consul", {}, {"Cluster": "default"})
)
SCALING_BOOKKEEPING = (
    bookkeeping("ID", ""),
    bookkeeping("Namespace", ""),
    bookkeeping("Target"),
    bookkeeping("CreateIndex", 0),
    bookkeeping("ModifyIndex", 0),
)

RESTART = Block(
    task.RestartPolicy,
    duration("interval"),
    integer("attempts"),
    duration("delay"),
    text("mode"),
    flag("render_templates"),
)
_CHANGE_SCRIPT = Block(
    task.ChangeScript,
    text("command", preset=""),
    texts("args", preset=()),
    duration("timeout", preset=5 * SECOND),
    flag("fail_on_error", preset=False),
)
_TEMPLATE = Block(
    task.Template,
    text("source", "SourcePath"),
    text("destination", "DestPath"),
    text("data", "EmbeddedTmpl"),
    text("change_mode", preset="restart"),
    one("change_script", "ChangeScript", _CHANGE_SCRIPT),
    text("change_signal"),
    flag("once"),
    duration("splay", preset=5 * SECOND),
    text("perms", preset="0644"),
    integer("uid"),
    integer("gid"),
    text("left_delimiter", "LeftDelim"),
    text("right_delimiter", "RightDelim"),
    flag("env", "Envvars"),
    duration("vault_grace", to=Ignored("it is obsolete")),
    one("wait", "Wait", Block(task.TemplateWait, duration("min"), duration("max"))),
    flag("error_on_missing_key", "ErrMissingKey", preset=False),
)
_ARTIFACT = Block(
    task.Artifact,
    text("source", "GetterSource"),
    text_map("options", "GetterOptions"),
    text_map("headers", "GetterHeaders"),
    text("mode", "GetterMode"),
    flag("insecure", "GetterInsecure"),
    text("destination", "RelativeDest"),
    flag("chown", blank=False),
)
_LIFECYCLE = Block(task.Lifecycle, text("hook", required=True), flag("sidecar"), zeros=True)
TASK_SCALING = Block(
    None,
    integer("min"),
    integer("max"),
    opaque("policy"),
    flag("enabled"),
    *SCALING_BOOKKEEPING,
    label=text("type"),
)
TASK = Block(
    task.Task,
    text("driver"),
    text("user"),
    one("lifecycle", "Lifecycle", _LIFECYCLE),
    opaque("config"),
    CONSTRAINTS,
    AFFINITIES,
    text_map("env"),
    SERVICES,
    one("resources", "Resources", RESOURCES),
    one("restart", "RestartPolicy", RESTART),
    text_map("meta"),
    duration("kill_timeout", blank=None),
    one("logs", "LogConfig", LOGS),
    many("artifact", "Artifacts", _ARTIFACT, "artifacts"),
    one("vault", "Vault", unsupported.VAULT, USE_VARIABLES),
    CONSUL,
    many("template", "Templates", _TEMPLATE, "templates"),
    one("dispatch_payload", "DispatchPayload", Block(None, text("file"), zeros=True), CUSTOM),
    many("volume_mount", "VolumeMounts", VOLUME_MOUNT, "volume_mounts"),
    one("csi_plugin", "CSIPluginConfig", unsupported.CSI_PLUGIN, NO_CSI, printed_blank=False),
    flag("leader"),
    texts("outputs", printed_blank=False),
    text("upload", printed_blank=False),
    duration("shutdown_delay"),
    text("kill_signal"),
    text("kind", to=Refused("it marks a Consul Connect proxy; remove it")),
    many("scaling", "ScalingPolicies", TASK_SCALING, COUNTS_ONLY),
    many("secret", "Secrets", unsupported.SECRET, USE_VARIABLES),
    one("", "Identity", unsupported.IDENTITY, _NO_IDENTITY),
    many("identity", "Identities", unsupported.IDENTITY, _NO_IDENTITY),
    many("action", "Actions", unsupported.ACTION, Refused('run the command with "alloc exec"')),
    one("schedule", "Schedule", unsupported.SCHEDULE, Refused("use a periodic job")),
    label=text("name"),
    zeros=True,
)
