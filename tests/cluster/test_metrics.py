"""The metrics of jobs and tasks, scraped from real agents."""

import json
import sys
from urllib.error import HTTPError

import pytest

from steppe_server.keys.key_file import new_key
from tests.cli.commands.test_job_health import checked_by
from tests.cli.helpers import QuickCluster, job_text, run_job
from tests.client.cgroups import needs_cgroups
from tests.support.metrics import promtool, samples, scrape, values
from tests.support.needs import needs_program
from tests.support.waiting import until

MB = 1 << 20
ONE_TRY = "restart { attempts = 0 }\n reschedule { attempts = 0 }"
ACL = "acl { enabled = true }"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with QuickCluster(tmp_path_factory.mktemp("metrics")) as cluster:
        cluster.start_servers(1)
        node = cluster.start_node("worker")
        until(lambda: "agent started" in node.log, "the HTTP port")
        yield cluster


def scrape_until(agent, name, expected, token="", **labels):
    def probe():
        text = scrape(agent, token)
        return values(text, name, **labels) == expected and text

    return until(probe, f"{name} {labels} to be {expected}")


def test_a_task_and_its_check_are_followed_until_the_job_stops(cluster, tmp_path):
    (server,), (node,) = cluster.servers, cluster.nodes
    script = f"until [ -e {tmp_path}/well ]; do :; done; exec sleep 600"
    task = checked_by(tmp_path / "well") + "\n resources {\n cores = 1\n memory = 64\n}"
    run_job(cluster, "web", "-detach", script=script, task=task)
    text = scrape_until(node, "check_passing", [0], service="shop", check="alive")
    (alloc,) = cluster.allocs("web")
    own = {"namespace": "default", "job_id": "web", "group": "g", "task": "t", "alloc_id": alloc.id}
    assert 0 < values(text, "task_memory_bytes", **own)[0] < 64 * MB
    for name, value in {
        "task_running": 1,
        "task_cpu_reserved_cores": 1,
        "task_memory_reserved_bytes": 64 * MB,
        "task_memory_limit_bytes": 64 * MB,
    }.items():
        assert values(text, name, **own) == [value]
    until(lambda: values(scrape(node), "task_cpu_seconds_total", **own) > [0.2], "its CPU time")
    text = scrape_until(server, "group_unhealthy_allocations", [1], job_id="web")
    assert values(text, "group_desired_allocations") == values(text, "group_running_allocations")

    (tmp_path / "well").touch()
    scrape_until(node, "check_passing", [1])
    scrape_until(server, "group_unhealthy_allocations", [0])
    cluster.cli("alloc", "restart", alloc.id)
    text = scrape_until(node, "task_restarts_total", [1], **own)
    assert values(text, "task_failures_total", **own) == [0]
    cluster.cli("job", "stop", "web")
    until(lambda: '"web"' not in scrape(node) + scrape(server), "its series to go")


def test_a_crash_loop_is_counted_through_a_restart_of_the_agent(cluster):
    (server,), (node,) = cluster.servers, cluster.nodes
    group = 'restart {\n attempts = 2\n delay = "10ms"\n mode = "delay"\n}'
    run_job(cluster, "loop", "-detach", script="exit 3", group=group)
    scrape_until(server, "group_crash_looping_allocations", [1], job_id="loop")
    node.kill()
    node.start()
    until(lambda: node.log.count("agent started") == 2, "the agent")
    text = scrape(node)
    assert values(text, "task_failures_total", job_id="loop") == [3]
    assert values(text, "task_running", job_id="loop") == [0]
    assert not values(text, "task_memory_bytes", job_id="loop")
    cluster.cli("job", "stop", "-purge", "loop")


@needs_cgroups
def test_a_kill_for_memory_shows_until_its_allocation_is_collected(cluster):
    (node,) = cluster.nodes
    script = f"exec {sys.executable} -S -c 'b\"x\" * (200 << 20)'"
    task = "resources { memory = 32 }"
    run_job(cluster, "hog", "-detach", script=script, kind="batch", task=task, group=ONE_TRY)
    cluster.wait("hog", "failed")
    assert values(scrape(node), "task_oom_kills_total", job_id="hog") == [1]
    cluster.cli("job", "stop", "-purge", "-detach", "hog")

    def is_collected():
        cluster.cli("system", "gc")
        return '"hog"' not in scrape(node)

    until(is_collected, "its series to go")


@needs_program("promtool")
def test_names_stay_text_and_equal_checks_make_one_series(cluster):
    (node,) = cluster.nodes
    name = 'a"} 1\\ é{'
    check = checked_by("/").replace('"alive"', json.dumps(name, ensure_ascii=False))
    passing = check.replace('"shop"', '"t"')
    failing = check.replace('"shop"', '"${NOMAD_TASK_NAME}"').replace('"/"', '"/absent"')
    run_job(cluster, "odd", "-detach", task=f"{failing}\n{passing}")

    def both_answered():
        services = [each for alloc in cluster.allocs("odd") for each in alloc.services]
        return sum(each.passing or bool(each.failing_checks) for each in services) == 2

    until(both_answered, "both checks")
    text = scrape(node)
    assert values(text, "check_passing", check=name) == [0]
    promtool("check", "metrics", stdin=text)
    cluster.cli("job", "stop", "-purge", "odd")


def test_a_token_sees_only_the_namespaces_that_it_may_read(tmp_path):
    with QuickCluster(tmp_path) as cluster:
        (tmp_path / "key").write_text(new_key())
        (server,) = cluster.start_servers(1, f'encryption_key_file = "{tmp_path}/key"', ACL)
        node = cluster.start_node("worker", top=ACL, wait=False)
        until(lambda: "agent started" in node.log, "the node")
        root = json.loads(cluster.cli("acl", "bootstrap", "-json").stdout)["SecretID"]

        def manage(*args):
            return cluster.cli(*args, f"-token={root}").stdout

        def token(name, rules):
            (tmp_path / "rules.hcl").write_text(rules)
            manage("acl", "policy", "apply", name, "rules.hcl")
            return json.loads(manage("acl", "token", "create", "-json", "-policy", name))[
                "SecretID"
            ]

        for name in ("ours", "theirs"):
            (tmp_path / "space.hcl").write_text(f'name = "{name}"\n host_access = ["all"]')
            manage("namespace", "apply", "space.hcl")
            (tmp_path / "job.hcl").write_text(job_text(name, job=f'namespace = "{name}"'))
            manage("job", "run", "job.hcl")
        reads_agent, reads_ours = (
            'agent { policy = "read" }\n',
            'namespace "ours" { policy = "read" }',
        )
        tokens = {
            root: {"ours", "theirs"},
            token("team", reads_agent + reads_ours): {"ours"},
            token("machines", reads_agent): set(),
        }
        refused = token("jobs", reads_ours)
        for agent in (server, node):
            for secret, visible in tokens.items():
                text = scrape(agent, secret)
                assert {each.labels.get("job_id") for each in samples(text)} == {None, *visible}
                assert ("theirs" in text) == ("theirs" in visible)
                assert values(text, "metrics_hidden_namespaces") == [2 - len(visible)]
            with pytest.raises(HTTPError, match="403") as error:
                scrape(agent, refused)
            error.value.close()
