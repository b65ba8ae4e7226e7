import json
import re
import subprocess

from tests.cli.helpers import EXAMPLES, environment, job_text, one_sentence, read_json, run_job
from tests.support.cluster import STEPPE, fetch
from tests.support.waiting import until

NO_RETRIES = "restart { attempts = 0 }"


def plan(cluster, text, rc):
    (cluster.folder / "planned").write_text(text)
    return cluster.cli("job", "plan", "planned", rc=rc).stdout


def test_the_web_example_answers_and_its_inspected_json_plans_as_unchanged(dev):
    assert "successful" in dev.cli("job", "run", EXAMPLES / "web.nomad.hcl").stdout
    (instance,) = read_json(dev, "service", "info", "web")
    assert "Hello from web.web[0]" in fetch(f"http://{instance['Address']}:{instance['Port']}/")
    assert "web" in dev.cli("service", "list").stdout
    assert "success" in dev.cli("alloc", "checks", instance["AllocID"][:8]).stdout
    assert "Nothing to do" in plan(dev, dev.cli("job", "inspect", "web").stdout, rc=0)
    assert (
        dev.cli("job", "inspect", "-hcl", "web").stdout == (EXAMPLES / "web.nomad.hcl").read_text()
    )
    assert "Add -yes" in one_sentence(dev.cli("job", "stop", "we", rc=1))
    dev.cli("job", "stop", "-yes", "we")
    dev.wait("web", "complete")


def test_the_batch_example_runs_once(dev):
    first = dev.cli("job", "run", "-wait", "-var", "limit=10", EXAMPLES / "batch.nomad.hcl")
    assert first.stdout == "sum = 55\n"
    assert "nothing will run" not in first.stderr
    assert re.search(r"Status += dead \(succeeded\)", dev.cli("job", "status", "batch").stdout)
    again = dev.cli("job", "run", "-var", "limit=10", EXAMPLES / "batch.nomad.hcl")
    assert "nothing will run" in again.stderr
    assert "steppe job stop -purge batch" in again.stderr


def test_the_system_example(dev):
    dev.cli("job", "run", "-detach", EXAMPLES / "system.nomad.hcl")
    dev.wait("system", "running")
    until(lambda: "dev: " in dev.cli("alloc", "logs", "-job", "system").stdout, "its first line")
    dev.cli("job", "stop", "-purge", "-detach", "system")


def test_the_periodic_example(dev):
    path = EXAMPLES / "periodic.nomad.hcl"
    assert "next launch is at" in dev.cli("job", "plan", path, rc=1).stdout
    assert "Next launch: " in dev.cli("job", "run", path).stdout
    dev.cli("job", "plan", path, rc=0)
    forced = dev.cli("job", "periodic", "force", "periodic").stdout
    child = re.search(r"Launched Job ID = (\S+)", forced)[1]
    dev.wait(child, "complete")
    assert child in dev.cli("job", "status", "periodic").stdout
    dev.cli("job", "stop", "periodic")


def test_plan_check_index_history_revert_and_scale(dev):
    first, second = job_text("life"), job_text("life", script="sleep 601")
    assert '+ Task Group: "g" (1 create)' in plan(dev, first, rc=1)
    run_job(dev, "life", "-check-index", "0")
    changes = plan(dev, second, rc=1)
    assert '+/- args[1]: "sleep 600" => "sleep 601"' in changes
    assert "(forces create/destroy update)" in changes
    index = int(re.search(r"-check-index (\d+)", changes)[1])
    document = json.loads(dev.cli("job", "plan", "-json", "planned", rc=1).stdout)
    assert (document["JobModifyIndex"], document["Diff"]["Type"]) == (index, "Edited")
    dev.cli("job", "run", "-check-index", index + 1, "-", stdin=second, rc=1)
    dev.cli("job", "run", "-check-index", index, "-", stdin=second)
    assert '"sleep 600" => "sleep 601"' in dev.cli("job", "history", "-p", "life").stdout
    dev.cli("job", "revert", "life", "0")
    plan(dev, first, rc=0)
    dev.cli("job", "scale", "life", "2")
    dev.wait("life", "running", 2)
    assert [each["Version"] for each in read_json(dev, "job", "history", "life")] == [3, 2, 1, 0]
    (status,) = read_json(dev, "job", "status", "life")
    assert status["Summary"]["Summary"]["g"]["Running"] == 2
    assert len(read_json(dev, "job", "allocs", "life")) == len(status["Allocations"])


def test_an_unplaced_job_exits_2_and_its_status_says_why(dev):
    rule = 'constraint {\n attribute = "${attr.kernel.name}"\n value = "plan9"\n}'
    reason = 'Constraint "${attr.kernel.name} = plan9": 1 node excluded by filter'
    shown = run_job(dev, "picky", job=rule, rc=2).stdout
    assert reason in shown
    assert "steppe job explain picky" in shown
    run_job(dev, "nowhere", kind="sysbatch", job=rule, rc=2)
    assert re.search(r"nowhere +sysbatch +50 +\w+ \(waiting\)", dev.cli("job", "status").stdout)
    assert f"(waiting: g: {reason})" in dev.cli("job", "status", "picky").stdout
    (blocked,) = read_json(dev, "eval", "list", "-job", "picky", "-status", "blocked")
    assert reason in dev.cli("eval", "status", blocked["PreviousEval"][:8]).stdout
    dev.cli("job", "eval", "picky", rc=2)


def test_a_task_that_cannot_start_says_why_in_run_and_status(dev):
    text = job_text(
        "broken", group=NO_RETRIES, update='healthy_deadline = "1s"\nprogress_deadline = "3s"'
    )
    failed = dev.cli("job", "run", "-", stdin=text.replace('"sh"', '"no-such-program"'), rc=1)
    assert "no-such-program" in failed.stdout
    problems = dev.cli("job", "status", "broken").stdout.partition("Task Problems")[2]
    assert "no-such-program" in problems


def test_canaries_are_paused_promoted_and_failed(dev):
    def start_canary(script):
        run_job(dev, "canary", "-detach", script=script, update="canary = 1")

        def healthy():
            latest = read_json(dev, "job", "deployments", "-latest", "canary")
            ready = latest["Status"] == "running" and latest["TaskGroups"]["g"]["HealthyAllocs"]
            return ready and latest["ID"][:8]

        return until(healthy, "a healthy canary")

    run_job(dev, "canary", update="canary = 1")
    second = start_canary("sleep 601")
    dev.cli("deployment", "pause", second)
    assert re.search(r"Status += paused", dev.cli("deployment", "status", second).stdout)
    dev.cli("deployment", "resume", "-detach", second)
    assert "successful" in dev.cli("job", "promote", "canary").stdout
    third = start_canary("sleep 602")
    dev.cli("deployment", "fail", third)
    dev.cli("deployment", "status", "-monitor", third, rc=1)
    assert re.search(rf"{third} +canary +2 +failed", dev.cli("deployment", "list").stdout)


def test_wait_exits_as_the_failed_task_did_and_status_gives_the_cause(dev):
    group = f"count = 2\n{NO_RETRIES}\nreschedule {{ attempts = 0 }}"
    script = "printf out; echo err >&2; exit $((NOMAD_ALLOC_INDEX * 7))"
    done = run_job(dev, "half", "-wait", kind="batch", group=group, script=script, rc=7)
    assert sorted(done.stdout.splitlines()) == ["g[0]/t: out", "g[1]/t: out"]
    assert "g[1]/t: err" in done.stderr
    cause = "dead (failed: g/t: Terminated: Exit Code: 7"
    assert cause in dev.cli("job", "status", "half").stdout
    assert re.search(r"half +batch +50 +dead \(failed\)", dev.cli("job", "status").stdout)
    assert "never ends" in one_sentence(run_job(dev, "endless", "-wait", rc=1))
    assert not dev.allocs("endless")


def test_wait_outlasts_a_failure_that_is_rescheduled(dev, tmp_path):
    group = f'{NO_RETRIES}\nreschedule {{ delay = "1s" }}'
    script = f"echo try; test -e {tmp_path}/tried || {{ touch {tmp_path}/tried; exit 3; }}"
    done = run_job(dev, "second", "-wait", kind="batch", group=group, script=script)
    assert done.stdout == "try\ntry\n"
    assert re.search(r"second +batch +50 +dead \(succeeded\)", dev.cli("job", "status").stdout)


def test_dispatch(dev):
    parts = {
        "kind": "batch",
        "script": 'echo "$NOMAD_META_who: $(cat local/in)"',
        "job": 'parameterized { meta_required = ["who"] }',
        "task": 'dispatch_payload { file = "in" }',
    }
    run_job(dev, "greet", **parts)
    assert "who" in one_sentence(dev.cli("job", "dispatch", "greet", rc=1))
    words = ("job", "dispatch", "-meta", "who=me", "-idempotency-token", "once", "greet", "-")
    child = dev.cli(*words, stdin="hi").stdout.split("\n")[0].split()[-1]
    again = dev.cli(*words, "-wait", stdin="other")
    assert child in again.stderr
    assert again.stdout == "me: hi\n"
    assert dev.cli("alloc", "logs", "-job", child).stdout == "me: hi\n"


def test_restart_in_place_and_by_replacement(dev):
    run_job(dev, "again", group="count = 2")
    before = {each.id for each in dev.wait("again", "running", 2)}
    dev.cli("job", "restart", "-batch-size", "50%", "again")
    states = [each.task_states["t"] for each in dev.allocs("again")]
    assert [(each.state, each.restarts) for each in states] == [("running", 1)] * 2
    dev.cli("job", "restart", "-reschedule", "-batch-size", "2", "again")
    assert not before & {each.id for each in dev.allocs("again", "running") if each.live}
    assert len([each for each in dev.allocs("again", "running") if each.live]) == 2


def test_restart_goes_no_further_while_a_restarted_instance_fails_its_check(dev, tmp_path):
    broken = tmp_path / "broken"
    service = """shutdown_delay = "0s"
        service {
          name     = "picky"
          provider = "nomad"
          check {
            name     = "ok"
            type     = "script"
            command  = "sh"
            args     = ["-c", "test ! -e BROKEN"]
            interval = "1h"
            timeout  = "1m"
          }
        }""".replace("BROKEN", str(broken))
    run_job(dev, "picky", group="count = 2", task=service)
    update = 'healthy_deadline = "2s"'
    run_job(dev, "picky", "-detach", group="count = 2", task=service, update=update)
    broken.touch()
    refusal = dev.cli("job", "restart", "-on-error=fail", "picky", rc=1).stderr
    assert 'the service "picky" does not pass its checks 2s after the restart' in refusal
    assert sorted(each.task_states["t"].restarts for each in dev.allocs("picky")) == [0, 1]
    assert len(read_json(dev, "service", "info", "picky")) == 1
    assert "\nNot passing, and left out: 1" in dev.cli("service", "info", "picky").stdout
    until(lambda: "failing: ok" in dev.cli("service", "info", "-all", "picky").stdout, "its check")
    dev.cli("job", "stop", "-detach", "picky")


def test_names_prefixes_and_namespaces(dev):
    dev.cli("namespace", "apply", "-description", "two\x1b[2J\nlines", "team")
    assert "two\\x1b[2J\\nlines" in dev.cli("namespace", "list").stdout
    for name in ("twin-a", "twin-b"):
        run_job(dev, name, "-namespace", "team", group="count = 0", kind="batch")
    ambiguous = dev.cli("job", "status", "-namespace=team", "twin", rc=1).stderr
    assert "twin-a" in ambiguous
    assert "twin-b" in ambiguous
    assert '"twin-a"?' in dev.cli("job", "status", "-namespace=team", "twn-a", rc=1).stderr
    dev.cli("job", "status", "twin-a", rc=1)
    assert (
        json.loads(dev.cli("job", "inspect", "-namespace=*", "twin-a").stdout)["Job"]["Namespace"]
        == "team"
    )
    run_job(dev, "x", "-namespace", "team", job='namespace = "other"', rc=1)
    explicit = job_text("home", kind="batch", job='namespace = "default"', group="count = 0")
    run = [STEPPE, "job", "run", "-detach", "-"]
    variables = environment(dev) | {"STEPPE_NAMESPACE": "team"}
    subprocess.run(run, input=explicit.encode(), env=variables, check=True)
    dev.cli("job", "status", "home")
    dev.cli("job", "stop", "-namespace", "team", "-purge", "twin-a", "twin-b")
    dev.cli("namespace", "delete", "team")
    assert [each["Name"] for each in read_json(dev, "namespace", "list")] == ["default"]


def test_status_and_events_say_what_happened(dev):
    script = '[ "$NOMAD_ALLOC_INDEX" = 0 ] && exit 3; exec sleep 600'
    group = f"count = 3\n{NO_RETRIES}\nreschedule {{\n attempts = 0\n unlimited = false\n}}"
    run_job(dev, "maimed", "-detach", script=script, group=group, task='kill_signal = "SIGUSR1"')
    dev.wait("maimed", "failed")
    _, shed = sorted(dev.wait("maimed", "running", 2), key=lambda each: each.index)
    shown = dev.cli("job", "status", "maimed").stdout
    assert "running (1 of 3 failed: g/t: Terminated: Exit Code: 3)" in shown

    def killing(alloc):
        until(lambda: alloc.id in {each.id for each in dev.allocs("maimed", "complete")}, "its end")
        return dev.cli("alloc", "status", alloc.id).stdout

    dev.cli("job", "scale", "-detach", "maimed", "2")
    assert "beyond its group's count. Sent SIGUSR1. Waiting 5s" in killing(shed)
    last = until(lambda: dev.allocs("maimed", "running"), "an allocation that runs")[0]
    dev.cli("job", "stop", "-detach", "maimed")
    assert "the job was stopped. Sent SIGUSR1." in killing(last)


def test_status_tells_a_restart_and_a_reschedule_from_a_wait(dev):
    for name, group, words in (
        ("looping", 'restart { delay = "10m" }', "restarting"),
        ("moving", NO_RETRIES, "failed and to be replaced"),
    ):
        run_job(dev, name, "-detach", script="exit 3", group=group)
        wanted = f"(1 of 1 {words}: g/t: Terminated: Exit Code: 3)"
        until(lambda n=name, w=wanted: w in dev.cli("job", "status", n).stdout, wanted)
        dev.cli("job", "stop", "-detach", name)
