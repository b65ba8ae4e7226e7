"""From a job file to the record: defaults, shorthands, refusals and the lines of errors."""

import re

import pytest
from msgspec.structs import replace

from steppe_model.base import HOUR, MINUTE, SECOND
from steppe_model.spec.defaults import default_reschedule
from steppe_model.spec.job import MigratePolicy, Port, Scaling, UpdatePolicy
from steppe_model.spec.shutdown import NO_SHUTDOWN_DELAY
from steppe_model.spec.task import CheckRestart, Constraint, RestartPolicy
from tests.jobspec.helpers import document, errors, group_of, job_text, parsed, task_of

BATCH = 'type = "batch"\n'


def test_restart_goes_from_the_type_through_the_group_to_the_task():
    group = group_of(job=BATCH, group='restart { delay = "1s" }', task="restart { attempts = 0 }")
    assert group.restart == RestartPolicy(attempts=3, interval=24 * HOUR, delay=SECOND)
    assert group.tasks[0].restart == replace(group.restart, attempts=0)


def test_a_groups_policies_lie_over_the_jobs():
    group = group_of(
        job="update {\n canary = 1\n auto_revert = true\n}\nmigrate { max_parallel = 2 }",
        group="update {\n auto_revert = false\n max_parallel = 3\n}",
    )
    assert group.update == UpdatePolicy(canary=1, max_parallel=3)
    assert group.migrate == MigratePolicy(max_parallel=2)
    assert group_of(job="update { max_parallel = 0 }").update.max_parallel == 0
    batch = group_of(job=BATCH + "reschedule { attempts = 0 }")
    assert batch.reschedule == replace(default_reschedule("batch"), attempts=0)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("distinct_hosts = true", ("", "distinct_hosts", "true")),
        ("distinct_property = meta.rack\nvalue = 2", ("${meta.rack}", "distinct_property", "2")),
        ('attribute = attr.v\nsemver = ">= 1.0.0"', ("${attr.v}", "semver", ">= 1.0.0")),
        ('attribute = meta.a\nset_contains_any = "x"', ("${meta.a}", "set_contains_any", "x")),
        ("attribute = meta.a\nis_set = true", ("${meta.a}", "is_set", "")),
        ("attribute = meta.a\nvalue = true", ("${meta.a}", "=", "true")),
        ("balance_datacenters = true", ("", "balance_datacenters", "true")),
    ],
)
def test_constraint_shorthands(written, expected):
    assert group_of(group=f"constraint {{\n{written}\n}}").constraints == (Constraint(*expected),)


def test_balance_datacenters_as_an_attribute():
    balanced = (Constraint(operator="balance_datacenters", value="true"),)
    assert group_of(group="balance_datacenters = true").constraints == balanced
    assert parsed(job_text(job="balance_datacenters = true")).job.constraints == balanced
    assert group_of(group="balance_datacenters = false").constraints == ()


def test_settings_that_move_or_change_shape():
    job = parsed(job_text(job=BATCH + 'periodic { cron = "@daily" }')).job
    assert job.periodic.crons == ("@daily",)
    assert task_of(task="resources { cores = 2 }").resources.cpu == 0
    assert task_of(task='dispatch_payload { file = "in" }').dispatch_payload_file == "in"
    assert group_of(job=BATCH, group='max_run_duration = "1m"').max_run_duration == MINUTE
    assert group_of(group="count = 0").count == 0
    assert group_of(group="scaling {\n min = 2\n max = 5\n}").count == 2
    assert group_of(group="count = 3\nscaling { max = 5 }").scaling == Scaling(min=3, max=5)


def test_a_task_outside_any_group_gets_its_own():
    text = 'job "j" {\n task "t" {\n driver = "exec"\n config { command = "x" }\n }\n}'
    [group] = parsed(text).job.groups
    assert (group.name, group.tasks[0].name) == ("t", "t")


def test_a_checks_restart_takes_what_it_omits_from_the_services():
    check = 'type = "tcp"\ninterval = "5s"\ntimeout = "1s"\ncheck_restart { grace = "9s" }'
    service = f'service {{\n port = "p"\n check_restart {{ limit = 2 }}\n check {{\n{check}\n}}\n}}'
    group = group_of(group=f'network {{\n port "p" {{}}\n}}\n{service}')
    assert group.services[0].checks[0].check_restart == CheckRestart(limit=2, grace=9 * SECOND)


def test_a_tasks_own_ports_move_to_the_group_and_stay_published():
    job, warnings = parsed("""job "j" {
      task "t" {
        driver = "docker"
        config {
          image = "redis"
          port_map { db = 6379 }
        }
        resources {
          network {
            mbits = 10
            port "db" {}
            port "admin" { static = 81 }
          }
        }
      }
    }""")
    [group] = job.groups
    assert group.network.ports == (Port("admin", static=81), Port("db", to=6379))
    assert group.tasks[0].config == {"image": "redis", "ports": ["admin", "db"]}
    assert [warning.split(" ")[:2] for warning in warnings] == [
        ["web.hcl:9:", "network"],
        ["web.hcl:10:", '"mbits"'],
    ]


def test_windows_line_ends_do_not_reach_a_script():
    text = job_text(task='template {\n destination = "local/é"\n data = <<E\né\n${"\\r"}\nE\n}')
    windows = "\ufeff" + text.replace("\n", "\r\n")
    assert parsed(windows) == parsed(text)
    assert document(windows).data == document(text).data  # the JSON that a program then submits
    assert parsed(text).job.groups[0].tasks[0].templates[0].data == "é\n\r\n"


@pytest.mark.parametrize(
    "text",
    [
        job_text(task="kill_timeout = 30"),
        job_text(task="kill_timeout = 1"),
        job_text(task="restart { delay = 30 }"),
        job_text(task='template {\n destination = "a"\n data = "a"\n wait { min = 30 }\n}'),
        job_text(group="disconnect { lost_after = 3600 }"),
    ],
)
def test_a_bare_number_of_seconds_is_refused(text):
    (error,) = errors(parsed, text)
    assert re.match(r"web.hcl:\d+: .* at least 1ms; .* for seconds write \"\d+s\"", error)


def test_a_wait_may_be_an_instant():
    task = parsed(job_text(task='restart { delay = "1ns" }')).job.groups[0].tasks[0]
    assert task.restart.delay == 1


def test_all_decoding_errors_come_at_once_in_order():
    text = job_text(
        task='memory = 1\nkill_timeout = "5"\nresources = {}\nenv { A = [] }',
        group='cuont = 2\ncount = "many"\nrestart {}\nrestart {}',
        job='datacenters = "dc1"\npriority {}',
    )
    assert errors(document, text) == [
        'web.hcl:5: unknown attribute "memory" in task "server"; it belongs in a "resources" block',
        'web.hcl:6: "kill_timeout" in task "server": expected a duration such as "30s", "5m" or '
        '"1h30m", but found "5"',
        'web.hcl:7: "resources" in task "server": it is a block; write resources { ... } '
        'without "="',
        'web.hcl:8: "A" in env: expected text, but found a list',
        'web.hcl:11: unknown attribute "cuont" in group "app"; did you mean "count"?',
        'web.hcl:12: "count" in group "app": expected a whole number, but found "many"',
        'web.hcl:14: "restart" in group "app": there may be only one, and the first is at '
        "web.hcl:13",
        'web.hcl:16: "datacenters" in job "web": expected a list, but found "dc1"',
        'web.hcl:17: "priority" in job "web": it is an attribute; write priority = ...',
    ]


def marked_line(text):
    [number] = [number for number, line in enumerate(text.split("\n"), 1) if "# here" in line]
    return f"web.hcl:{number}: "


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (job_text().replace('"exec"', '"exce" # here'), 'did you mean "exec"?'),
        (job_text().replace('"/bin/true" }', '"x" } # here').replace("{ c", "{ cc"), "command"),
        (
            job_text().replace("{ command", "{\ncommand").replace('e" }', 'e"\narg = [] # here\n}'),
            "args",
        ),
        (job_text(task='env {\nA = 1\nB = "${NOMAD_PORT_x}" # here\n}'), "NOMAD_PORT_x"),
        (job_text(task="resources {\ncpu = 100\nmemory = -1 # here\n}"), "memory"),
        (job_text(task="resources {\ncpu = 100\ncores = 1 # here\n}"), "not both"),
        (job_text(job='type = "servce" # here'), 'did you mean "service"?'),
        (job_text(job='update {\nhealth_check = "x" # here\n}', group="update {}"), "health_check"),
        (job_text(job=BATCH + "update { canary = 1 } # here"), "update"),
        (job_text(job=BATCH + 'periodic {\ncron = "x" # here\n}'), "cron"),
        (job_text(job=BATCH + 'periodic {\ncron = "@daily" # here\ncrons = ["@daily"]\n}'), "both"),
        (job_text(group='network {\nport "a" {}\nport "b" { static = 70000 } # here\n}'), "70,000"),
        (job_text(group="network {}\nnetwork {} # here"), "one network block"),
        (
            job_text(group='volume "v" { source = "a" }\nvolume "v" { source = "b" } # here'),
            "already",
        ),
        (
            job_text(job='constraint {\nattribute = meta.a\nvalue = "a"\nregexp = "b" # here\n}'),
            "already",
        ),
    ],
)
def test_a_wrong_value_is_reported_on_its_line(text, words):
    found = errors(parsed, text)
    assert all(error.startswith(marked_line(text)) for error in found), found
    assert words in found[-1]


@pytest.mark.parametrize(
    ("parts", "name", "advice"),
    [
        ({"job": "vault {} # here"}, 'vault of job "web"', "nomadVar"),
        ({"task": 'secret "s" {} # here'}, 'secret "s"', "nomadVar"),
        ({"task": "identity { env = true } # here"}, "identity of task", "without it"),
        ({"task": "csi_plugin {} # here"}, "csi_plugin of task", "host volume"),
        ({"task": 'action "a" { command = "x" } # here'}, 'action "a"', "alloc exec"),
        ({"task": "resources { disk = 1 } # here"}, '"disk" in resources', "ephemeral_disk"),
        ({"group": "service {\nconnect {} # here\n}"}, "connect of service", "nomadService"),
        ({"group": 'consul { namespace = "a" } # here'}, "consul of group", "built-in catalogue"),
        ({"group": 'max_client_disconnect = "1m" # here'}, '"max_client_disconnect"', "lost_after"),
        (
            {"group": 'volume "v" {\ntype = "csi" # here\nsource = "s"\naccess_mode = "a"\n}'},
            'type = "csi" in volume "v"',
            "host volume",
        ),
        ({"job": "multiregion {} # here"}, "multiregion of job", "datacenters"),
    ],
)
def test_what_steppe_lacks_parses_and_is_then_refused(parts, name, advice):
    text = job_text(**parts)
    assert document(text).data["ID"] == "web"
    [error] = errors(parsed, text)
    assert error.startswith(marked_line(text) + name)
    assert advice in error.partition("is not supported; ")[2]


def test_settings_that_ask_for_nothing_pass():
    text = job_text(group="consul {}\nprevent_reschedule_on_lost = false", task="identity {}")
    assert parsed(text) == parsed(job_text())


def test_a_shutdown_delay_of_zero_differs_from_none():
    unset = group_of()
    assert (unset.shutdown_delay, unset.tasks[0].shutdown_delay) == (0, 0)
    zero = group_of(group='shutdown_delay = "0s"', task='shutdown_delay = "0s"')
    assert zero.shutdown_delay == zero.tasks[0].shutdown_delay == NO_SHUTDOWN_DELAY
