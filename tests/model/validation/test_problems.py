import contextlib
import random

import msgspec
import pytest
from msgspec.structs import replace

from steppe import (
    MINUTE,
    SECOND,
    Affinity,
    Artifact,
    Check,
    Constraint,
    DeviceRequest,
    DisconnectPolicy,
    Dns,
    EphemeralDisk,
    Group,
    Job,
    Lifecycle,
    MigratePolicy,
    Network,
    Numa,
    Parameterized,
    Periodic,
    Port,
    ReschedulePolicy,
    Resources,
    RestartPolicy,
    Scaling,
    Service,
    Spread,
    SpreadTarget,
    Task,
    Template,
    UpdatePolicy,
    Volume,
    VolumeMount,
)
from steppe_model.spec.defaults import with_defaults
from steppe_model.spec.task import ChangeScript
from steppe_model.validation import limits, problems, warnings

TASK = Task(name="t", driver="raw_exec", config={"command": "true"})
SIX_TASKS = tuple(replace(TASK, name=name) for name in "abcdef")
NETWORK = Network(ports=(Port("http"), Port("admin-ui", static=81)))
KERNEL = "${attr.kernel.name}"
CHECK = Check(type="http", path="/", interval=SECOND, timeout=SECOND)
G, T = "groups.0", "groups.0.tasks.0"


def job(group=None, task=None, **fields):
    settings = {"name": "g", "network": NETWORK, "tasks": (replace(TASK, **(task or {})),)}
    return Job(**{"id": "j", "groups": (Group(**settings | (group or {})),)} | fields)


def group(job_type="service", **fields):
    return job(group=fields, type=job_type)


def task(**fields):
    return job(task=fields)


def rule(*fields, **job_fields):
    return job(constraints=(Constraint(*fields),), **job_fields)


def check(**fields):
    return group(services=(Service("s", port="http", checks=(replace(CHECK, **fields),)),))


def template(data="x", **fields):
    return task(templates=(Template(**{"data": data, "destination": "local/a"} | fields),))


def docker(**config):
    return task(driver="docker", config={"image": "i"} | config)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


VALID = [
    *(job(type=kind) for kind in ("service", "batch", "system", "sysbatch")),
    job(id="équipe/web.v2", name="My web"),
    group(count=0),
    group(count=1_000_000),
    group("batch", max_run_duration=MINUTE),
    group(reschedule=ReschedulePolicy(attempts=0, unlimited=False, delay=0)),
    job(type="batch", periodic=Periodic(("@daily", "0 2 * * *"), "America/New_York")),
    rule(KERNEL, "regexp", r"^lin\pL+$"),
    rule("${attr.x}", "version", ">= 1.2, < 2.0-beta.1,~> 1.4"),
    rule("${attr.x}", "semver", ">= 1.2.3-rc.1+build"),
    rule("${meta.rack}", "is_set"),
    rule("${node.class}", "!=", ""),
    rule("linux", "=", KERNEL),
    rule("", "distinct_hosts", "true"),
    rule("", "balance_datacenters", ""),
    rule("${meta.rack}", "distinct_property", "2"),
    task(env={"A": "${NOMAD_PORT_admin_ui} ${NOMAD_ADDR_admin-ui} $${NOMAD_PORT_x} ${other}"}),
    task(config={"command": "sleep", "args": [5, "x"]}),
    task(kill_signal="sigint", resources=Resources(cores=2, numa=Numa("require"))),
    task(artifacts=(Artifact("git::https://example.test/r", options={"ref": "main"}),)),
    task(artifacts=(Artifact("${NOMAD_META_url}", options={"checksum": "${NOMAD_META_sum}"}),)),
    docker(ports=["http"], mount=[{"type": "tmpfs", "target": "/t"}]),
    template('key secret {{ .key }} {{ $key := "secret" }} {{/* key */}} {{ "}}" }} key'),
    template("{{ key }}", left_delimiter="[[", right_delimiter="]]"),
    template(destination="${NOMAD_ALLOC_DIR}/data/a"),
    template(destination="../alloc/a"),
]

WRONG = [
    (job(id=""), "id", "may not be empty"),
    (job(id="a b"), "id", "space"),
    (job(id="a/../b"), "id", "URL"),
    (job(id="a\x1b[2J"), "id", "control characters"),
    (job(id="a" * 256), "id", "at most 255"),
    (job(namespace="a.b"), "namespace", "letters, digits"),
    (job(type="servce"), "type", 'did you mean "service"?'),
    (job(region="eu"), "region", 'set it to "global"'),
    (job(priority=101), "priority", "at most 100"),
    (job(priority=2**64), "priority", "64 bits"),
    (job(name="\ud800"), "name", "not valid Unicode"),
    (job(priority="high"), "", "wrong type"),
    (job(meta={"a": "x" * limits.MAX_JOB_BYTES}), "", "the limit is"),
    (job(meta={"a=b": ""}), "meta.a=b", "holds ="),
    (job(groups=()), "groups", "at least one group"),
    (job(groups=job().groups * 2), "groups.1", 'already a group "g"'),
    (
        group(count=20_001, update=UpdatePolicy(canary=30_000)),
        "groups",
        "the sum of the groups' canaries",
    ),
    (job(groups=(Group(),) * 1_001), "groups", "the limit is 1,000"),
    (
        job(groups=tuple(Group(f"g{n}", 1, SIX_TASKS) for n in range(834))),
        "groups",
        "the number of tasks in all groups",
    ),
    (job(periodic=Periodic(("@daily",))), "periodic", '"batch" or "sysbatch"'),
    (job(type="batch", periodic=Periodic(("0 0 30 2 *",))), "periodic.crons.0", "never fire"),
    (job(type="batch", periodic=Periodic(("@daily",), "Mars")), "periodic.time_zone", "Mars"),
    (job(type="batch", parameterized=Parameterized("never")), "parameterized.payload", "never"),
    (rule(KERNEL, "regex", "x"), "constraints.0.operator", 'did you mean "regexp"?'),
    (rule(KERNEL, "regexp", "(?=x)"), "constraints.0.value", "not a regular expression"),
    (rule(KERNEL, "version", "newest"), "constraints.0.value", "requirement"),
    (rule(KERNEL, "semver", "~> 1.2"), "constraints.0.value", "requirement"),
    (rule(KERNEL, "set_contains_any", ""), "constraints.0.value", "needs a value"),
    (rule(KERNEL, "is_set", "x"), "constraints.0.value", "takes no value"),
    (rule("${node.datacentre}", "=", "a"), "constraints.0.attribute", "${node.datacenter}"),
    (rule("${attrs.os.name}", "=", "a"), "constraints.0.attribute", "${attr.os.name}"),
    (rule("attr.os.name", "=", "a"), "constraints.0.attribute", "plain text"),
    (rule("", "distinct_hosts", "yes"), "constraints.0.value", "true"),
    (rule("${meta.a}", "distinct_property", "0"), "constraints.0.value", "1 or more"),
    (rule("", "balance_datacenters", "true", type="system"), "constraints.0", "cannot balance"),
    (
        task(constraints=(Constraint("${meta.a}", "distinct_property"),)),
        f"{T}.constraints.0.operator",
        "not on a task",
    ),
    (job(affinities=(Affinity(KERNEL, weight=0),)), "affinities.0.weight", "may not be 0"),
    (job(type="system", affinities=(Affinity(KERNEL),)), "affinities.0", "no affinity"),
    (job(type="sysbatch", spreads=(Spread(KERNEL),)), "spreads.0", "no spread"),
    (
        job(spreads=(Spread(KERNEL, targets=(SpreadTarget("a", 60), SpreadTarget("b", 50))),)),
        "spreads.0",
        "110%",
    ),
    (group(count=-1), f"{G}.count", "at least 0"),
    (group(count=1_000_001), f"{G}.count", "at most 1,000,000"),
    (group("system", count=2), f"{G}.count", "0 or 1"),
    (group(tasks=()), f"{G}.tasks", "at least one task"),
    (group(tasks=(TASK, TASK)), f"{G}.tasks.1", 'already a task "t"'),
    (group("batch", update=UpdatePolicy()), f"{G}.update", "takes no update"),
    (group("system", reschedule=ReschedulePolicy()), f"{G}.reschedule", "takes no reschedule"),
    (group("system", migrate=MigratePolicy()), f"{G}.migrate", "takes no migrate"),
    (group(max_run_duration=SECOND), f"{G}.max_run_duration", "batch"),
    (group(shutdown_delay=2**63 - 1), f"{G}.shutdown_delay", "100 years"),
    (group(restart=RestartPolicy(mode="fial")), f"{G}.restart.mode", '"fail"?'),
    (group(restart=RestartPolicy(interval=SECOND)), f"{G}.restart", "do not fit"),
    (group(reschedule=ReschedulePolicy(attempts=3)), f"{G}.reschedule.attempts", "unlimited"),
    (group(update=UpdatePolicy(auto_promote=True)), f"{G}.update.auto_promote", "canary"),
    *(
        (group(update=UpdatePolicy(start_first=True), **fields), f"{G}.update.start_first", why)
        for fields, why in (
            ({"ephemeral_disk": EphemeralDisk(sticky=True)}, "ephemeral_disk follows it"),
            ({"volumes": (Volume("data", source="data"),)}, 'writes to the volume "data"'),
            ({"disconnect": DisconnectPolicy(MINUTE, replace=False)}, "only one copy"),
            ({"gang": True}, "it is a gang"),
        )
    ),
    (group("system", update=UpdatePolicy(start_first=True)), f"{G}.update.start_first", "system"),
    *(
        (group(update=UpdatePolicy(start_first=True, **{it: 0})), f"{G}.update.start_first", it)
        for it in ("max_parallel", "progress_deadline")
    ),
    (
        group(update=UpdatePolicy(min_healthy_time=5 * MINUTE)),
        f"{G}.update.min_healthy_time",
        "shorter than healthy_deadline",
    ),
    (
        group(disconnect=DisconnectPolicy(lost_after=1, stop_on_client_after=1)),
        f"{G}.disconnect.stop_on_client_after",
        "not both",
    ),
    (group(scaling=Scaling(2, 5)), f"{G}.scaling", "outside the scaling range"),
    (group(network=Network("cni/x")), f"{G}.network.mode", "CNI networking is not supported"),
    (group(network=Network("bridge")), f"{G}.network.mode", "for docker tasks"),
    (group(network=Network(dns=Dns(("10.0.0.1",)))), f"{G}.network.dns", "for docker tasks"),
    (
        group(network=Network(ports=(Port("z"), Port("a", 80), Port("b", 80)))),
        f"{G}.network.ports.2.static",
        'taken by "a"',
    ),
    (group(network=Network(ports=(Port("a", 65_536),))), f"{G}.network.ports.0.static", "65,535"),
    (group(volumes=(Volume("v"),)), f"{G}.volumes.0.source", "may not be empty"),
    (group(services=(Service("my_web"),)), f"{G}.services.0.name", "inner dashes"),
    (group(services=(Service("s", port="htp"),)), f"{G}.services.0.port", 'did you mean "http"?'),
    (check(type="grpc"), f"{G}.services.0.checks.0.type", "not supported"),
    (check(interval=0), f"{G}.services.0.checks.0.interval", "at least 100ms"),
    (check(type="script", command="x"), f"{G}.services.0.checks.0", "needs a task"),
    (check(header={"A": ("x\r\nB: y",)}), f"{G}.services.0.checks.0.header.A", "HTTP header"),
    *((task(name=name), f"{T}.name", "directory") for name in ("..", "alloc", "a/b")),
    (task(lifecycle=Lifecycle("prestart")), G, "main task"),
    (task(driver="dokcer"), f"{T}.driver", 'did you mean "docker"?'),
    (task(driver="java"), f"{T}.driver", "use the exec driver"),
    (task(config={}), f"{T}.config", "needs a command"),
    (task(config={"command": "x", "arg": []}), f"{T}.config.arg", 'did you mean "args"?'),
    (task(config={"command": "x", "args": "y"}), f"{T}.config.args", "list of strings"),
    (task(config={"command": float("nan")}), f"{T}.config.command", "not finite"),
    (task(config={"args": nested(16)}), f"{T}.config.args{'.0' * 15}", "nest at most"),
    (docker(imgae="x"), f"{T}.config.imgae", 'did you mean "image"?'),
    (docker(ports=["web"]), f"{T}.config.ports", 'no port "web"'),
    (task(env={"A": "${NOMAD_PORT_db}"}), f"{T}.env.A", 'needs a port "db"'),
    (task(env={"A": "${node.unique.nam}"}), f"{T}.env.A", "${node.unique.name}"),
    (task(kill_signal="SIGTREM"), f"{T}.kill_signal", '"SIGTERM"?'),
    (task(resources=Resources(cpu=500, cores=1)), f"{T}.resources.cores", "not both"),
    (task(resources=Resources(memory_max_mb=20)), f"{T}.resources.memory_max_mb", "at least 300"),
    (task(resources=Resources(numa=Numa("prefer"))), f"{T}.resources.numa", "needs cores"),
    (
        task(resources=Resources(devices=(DeviceRequest("gpu", 1, (Constraint(KERNEL),)),))),
        f"{T}.resources.devices.0.constraints.0.attribute",
        "${device.",
    ),
    (
        job(task={"driver": "exec", "volume_mounts": (VolumeMount("v", "/v"),)}),
        f"{T}.volume_mounts.0.volume",
        'no volume "v"',
    ),
    (task(dispatch_payload_file="../../../x"), f"{T}.dispatch_payload_file", "leads out"),
    (template(destination="../../x"), f"{T}.templates.0.destination", "leads out"),
    (template(perms="rw"), f"{T}.templates.0.perms", "octal"),
    (template(change_mode="script"), f"{T}.templates.0.change_mode", "change_script"),
    (template('{{ with secret "a" }}{{ end }}'), f"{T}.templates.0.data", "Vault"),
    (template('{{ "}}" | key }}'), f"{T}.templates.0.data", "nomadVar"),
    (task(artifacts=(Artifact("s3://b/k"),)), f"{T}.artifacts.0.source", "not supported"),
    (
        task(artifacts=(Artifact("https://example.test/a", options={"checksum": "md5:0"}),)),
        f"{T}.artifacts.0.source",
        "32 hexadecimal",
    ),
]


@pytest.mark.parametrize("valid", VALID)
def test_valid_jobs_pass_with_and_without_their_defaults(valid):
    assert problems(valid) == []
    assert problems(with_defaults(valid)) == []


@pytest.mark.parametrize(("wrong", "path", "words"), WRONG, ids=[case[1] for case in WRONG])
def test_one_mistake_is_one_problem_at_its_place(wrong, path, words):
    (problem,) = problems(wrong)
    assert ".".join(map(str, problem.path)) == path
    assert words in problem.message


def test_all_mistakes_are_reported_at_once():
    found = problems(job(priority=0, group={"count": -1}, task={"driver": "x"}))
    assert [each.path[-1] for each in found] == ["priority", "count", "driver"]


def test_the_list_of_problems_is_bounded():
    found = problems(job(datacenters=("",) * 5000))
    assert len(found) == limits.MAX_PROBLEMS + 1
    assert "stopped after" in found[-1].message


def test_the_consul_provider_is_warned_of_once():
    services = (Service("a"), Service("b"))
    (warning,) = warnings(job(group={"services": services}, task={"services": services}))
    assert "built-in catalogue" in warning
    assert warnings(group(services=(Service("a", provider="nomad"),))) == []


def test_a_stagger_is_warned_of_unless_it_is_the_default_that_every_client_sends():
    (warning,) = warnings(group(update=UpdatePolicy(stagger=MINUTE)))
    assert "stagger has no effect" in warning
    assert warnings(group(update=UpdatePolicy(stagger=30 * SECOND))) == []


@pytest.mark.parametrize(
    ("idle", "words"),
    [
        (job(type="batch", periodic=Periodic(("0 0 0 * * * * true",))), "after the seventh field"),
        (group(update=UpdatePolicy(0, canary=1)), "canary has no effect with max_parallel = 0"),
        (
            group(update=UpdatePolicy(canary=1), ephemeral_disk=EphemeralDisk(sticky=True)),
            "with an empty disk",
        ),
        (group(update=UpdatePolicy(0, auto_revert=True)), "auto_revert has no effect"),
        (task(dispatch_payload_file="in"), "unless the job is parameterized"),
        (template(change_signal="SIGHUP"), 'unless change_mode = "signal"'),
        (template(change_script=ChangeScript("true")), 'unless change_mode = "script"'),
        (check(type="tcp"), 'path has no effect unless its type is "http"'),
        (check(command="true"), 'command has no effect unless its type is "script"'),
    ],
)
def test_a_setting_that_another_makes_idle_is_warned_of(idle, words):
    assert problems(idle) == []
    (warning,) = (each for each in warnings(idle) if "catalogue" not in each)
    assert words in warning


def _leaves(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(part, dict | list):
            yield from _leaves(part)
        else:
            yield value, key


def test_odd_values_anywhere_give_problems_and_never_an_exception():
    odd = ["", "\0", "${", "${node.}", "{{", "é/../..", "9" * 5000, "[", "a://[", -1, 0, 2**63 - 1]
    rng = random.Random(1)
    jobs = [*VALID, *(case[0] for case in WRONG if case[1] not in ("", "groups", "name"))]
    refused = 0
    for _ in range(3000):
        data = msgspec.json.decode(msgspec.json.encode(rng.choice(jobs)))
        holder, key = rng.choice(list(_leaves(data)))
        holder[key] = rng.choice([each for each in odd if type(each) is type(holder[key])] or odd)
        with contextlib.suppress(msgspec.ValidationError):
            refused += bool(problems(msgspec.convert(data, Job)))
    assert refused > 1000


@pytest.mark.parametrize(
    ("disk", "is_valid"),
    [
        (EphemeralDisk(migrate=True, migrate_timeout=0), True),
        (EphemeralDisk(migrate=True, migrate_timeout=-SECOND), False),
        (EphemeralDisk(sticky=True, migrate_timeout=MINUTE), False),
    ],
)
def test_migrate_timeout_needs_migrate_and_is_not_negative(disk, is_valid):
    found = list(problems(with_defaults(group(ephemeral_disk=disk))))
    assert len(found) == (0 if is_valid else 1)
    assert all("migrate_timeout" in str(each) for each in found)
