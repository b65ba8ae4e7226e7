"""`job status` names failing checks and crash loops."""

from tests.cli.helpers import read_json, run_job
from tests.support.waiting import until

QUICK_RESTARTS = 'restart {\n attempts = 5\n delay = "10ms"\n}'


def status_with(dev, job, text):
    return until(lambda: text in (shown := dev.cli("job", "status", job).stdout) and shown, text)


def checked_by(path):
    return f"""service {{
      name = "shop"
      check {{
        name     = "alive"
        type     = "script"
        command  = "test"
        args     = ["-e", "{path}"]
        interval = "1s"
        timeout  = "1s"
      }}
    }}"""


def test_status_names_a_failing_check_until_it_passes(dev, tmp_path):
    run_job(dev, "sick", "-detach", task=checked_by(tmp_path / "well"), group="count = 2")
    named = 'g: check "alive" of service "shop"'
    shown = status_with(dev, "sick", f"running (2 of 2 failing checks: {named})")
    assert f"Failing Checks\n{named} (allocation " in shown and " and 1 other)" in shown
    (status,) = read_json(dev, "job", "status", "sick")
    assert [(it["Service"], it["Check"]) for it in status["FailingChecks"]] == [
        ("shop", "alive")
    ] * 2
    (tmp_path / "well").touch()
    assert "Failing Checks" not in status_with(dev, "sick", "= running\nPeriodic")
    dev.cli("job", "stop", "-purge", "-detach", "sick")


def test_a_check_with_no_name_goes_by_its_service(dev, tmp_path):
    unnamed = checked_by(tmp_path / "never").replace('name     = "alive"', "")
    run_job(dev, "nameless", "-detach", task=unnamed)
    status_with(dev, "nameless", '(1 of 1 failing checks: g: a check of service "shop")')
    dev.cli("job", "stop", "-purge", "-detach", "nameless")


def test_status_names_a_crash_loop_even_while_its_task_runs(dev, tmp_path):
    script = f"echo >> {tmp_path}/runs; [ $(wc -l < {tmp_path}/runs) -gt 3 ] && sleep 600; exit 3"
    run_job(dev, "crashing", "-detach", script=script, group=QUICK_RESTARTS)

    def fourth_run():
        states = (each.task_states["t"] for each in dev.allocs("crashing", "running"))
        return any(each.restarts == 3 and each.state == "running" for each in states)

    until(fourth_run, "the fourth run")
    shown = dev.cli("job", "status", "crashing").stdout
    cause = "g/t: Terminated: Exit Code: 3"
    assert f"running (1 of 1 in a crash loop: {cause})" in shown
    assert f"Crash Loops\n{cause} (3 failures in a row in allocation " in shown
    (status,) = read_json(dev, "job", "status", "crashing")
    assert [(each["Task"], each["Failures"]) for each in status["CrashLoops"]] == [("t", 3)]
    dev.cli("job", "stop", "crashing")
    assert "Crash Loops" not in dev.cli("job", "status", "crashing").stdout
    dev.cli("job", "stop", "-purge", "-detach", "crashing")
