"""`steppe submit`."""

import json
import re
import signal
import subprocess

import pytest

from tests.cli.helpers import EXAMPLES, environment, read_json
from tests.support.cluster import STEPPE
from tests.support.needs import needs_root
from tests.support.waiting import until


def job_id(done):
    return re.search(r'Submitted job "(.+)"', done.stderr)[1]


def test_streams_stay_apart_and_a_failure_runs_once_with_its_exit_code(dev):
    script = "echo out; echo err >&2; exit 7"
    first, second = (dev.cli("submit", "--", "sh", "-c", script, rc=7) for _ in range(2))
    for done in (first, second):
        assert done.stdout == "out\n"
        assert "err" in done.stderr.splitlines()
        assert "main[0] failed (exit code 7)" in done.stderr
        assert len(dev.allocs(job_id(done))) == 1
    assert job_id(first) != job_id(second)


def test_arguments_and_variables_arrive_as_typed(dev):
    words = ["${NOMAD_ALLOC_ID}", "$${node.class}", "${node.nope}", "${${V}}", "", "-x", "é 'a'\n"]
    value = "${NOMAD_JOB_ID}=${NOMAD_PORT_none}${NOMAD_META_steppe_dollar}"
    script = 'printf "%s|" "$V" "$@"'
    done = dev.cli("submit", "-env", f"V={value}", "sh", "-c", script, "sh", *words)
    assert done.stdout.split("|")[:-1] == [value, *words]


def test_a_signal_a_timeout_and_a_missing_program_are_told_apart(dev):
    killed = dev.cli("submit", "--", "sh", "-c", "kill -KILL $$", rc=137)
    assert "main[0] failed (exit code 137)" in killed.stderr
    late = dev.cli("submit", "-time", "300ms", "--", "sleep", "600", rc=130)
    assert "main[0] timeout" in late.stderr
    absent = dev.cli("submit", "--", "no-such-program", rc=1)
    assert re.search(r"main\[0\] failed.*no-such-program", absent.stderr)


@needs_root
def test_running_out_of_memory_is_named(dev):
    hog = 'BEGIN { text = "x"; for (i = 0; i < 27; i++) text = text text }'
    done = dev.cli("submit", "-memory", "16", "--", "awk", hog, rc=137)
    assert "main[0] out-of-memory" in done.stderr


def test_a_sweep_runs_in_its_upload_and_a_later_job_reads_its_outputs(dev):
    (code := dev.folder / "code").mkdir()
    (code / "shard.sh").write_text('#!/bin/sh\necho "part $NOMAD_ALLOC_INDEX" > part.txt\n')
    (code / "shard.sh").chmod(0o755)
    flags = "-name", "parts", "-count", 3, "-max-running", 2, "-cpu", 30, "-memory", 40, "-detach"
    shards = dev.cli("submit", *flags, "-upload", "code", "-output", "*.txt", "./shard.sh").stdout
    assert re.fullmatch(r"parts-[0-9a-f]{12}\n", shards)
    (group,) = read_json(dev, "job", "inspect", shards.strip())["TaskGroups"]
    resources = group["Tasks"][0]["Resources"]
    assert (group["MaxRunning"], resources["CPU"], resources["MemoryMB"]) == (2, 30, 40)
    script = 'cat "$NOMAD_INPUTS_DIR"/*/main/*/part.txt > all.txt'
    merge = dev.cli("submit", "-after", "parts", "-output", "*", "--", "sh", "-c", script)
    dev.cli("job", "outputs", job_id(merge), "merged")
    (file,) = (dev.folder / "merged/main/0").iterdir()
    assert file.read_text() == "part 0\npart 1\npart 2\n"


def test_retries_are_counted_and_what_waits_for_a_failure_is_skipped(dev):
    failed = dev.cli("submit", "-retries", 1, "--", "sh", "-c", "echo try; exit 3", rc=3)
    assert failed.stdout == "try\ntry\n"
    skipped = dev.cli("submit", "-after", job_id(failed), "--", "echo", "ran", rc=1)
    assert skipped.stdout == "" and "was skipped" in skipped.stderr


def test_ctrl_c_stops_the_job(dev):
    words = [STEPPE, "submit", "--", "sh", "-c", "echo $NOMAD_JOB_ID; exec sleep 600"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=environment(dev), **pipes) as process:
        name = process.stdout.readline().strip()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, "")
    assert err.splitlines()[-1] == f'==> Interrupted, so job "{name}" was stopped'
    until(lambda: all(each.ended for each in dev.allocs(name)), "the task's end")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-count", "0", "true"], "count must be from 1"),
        (["-env", "A", "true"], "-env takes KEY=VALUE"),
        (["-upload", "absent", "true"], "does not exist"),
        (["-output", "../x", "true"], "must be a path within"),
        (["-after", "absent", "true"], '"absent"'),
        (["-gpus", "64", "true"], 'no ready node has a healthy driver "raw_exec" and 64 GPU(s)'),
        (["-namespace", "*", "true"], "one namespace"),
        (["--", ""], "no command"),
    ],
)
def test_a_bad_submission_is_refused_and_makes_no_job(dev, words, message):
    done = dev.cli("submit", "-name", "refused", *words, rc=1)
    assert message in done.stderr and done.stdout == ""
    assert 'no job "refused"' in dev.cli("job", "status", "refused", rc=1).stderr


def test_the_nightly_example_merges_its_shards(dev):
    dev.cli("job", "run", EXAMPLES / "nightly.nomad.hcl")
    done = dev.cli("job", "periodic", "force", "-wait", "nightly")
    assert done.stdout == "merge[0]/merge: 500500\n"
    launch = re.search(r'Job "(nightly/.+)" succeeded', done.stderr)[1]
    fetched = json.loads(dev.cli("job", "outputs", "-json", launch, "night").stdout)
    assert len(fetched) == 6
    assert (dev.folder / "night/merge/0/total.txt").read_text() == "500500\n"
    dev.cli("job", "stop", "-purge", "-runs", "-detach", "nightly")


def test_a_retry_prints_only_its_own_attempts(dev, tmp_path):
    script = '[ "$NOMAD_ALLOC_INDEX" = 0 ] || [ -e "$0" ] || { echo broken >&2; exit 3; }; echo ok'
    (tmp_path / "job.hcl").write_text(f"""job "mended" {{
      type = "batch"
      group "g" {{
        count = 2
        restart {{ attempts = 0 }}
        reschedule {{ attempts = 0 }}
        task "t" {{
          driver = "raw_exec"
          config {{
            command = "sh"
            args    = {json.dumps(["-c", script, str(tmp_path / "mend")])}
          }}
        }}
      }}
    }}""")
    assert "broken" in dev.cli("job", "run", "-wait", tmp_path / "job.hcl", rc=3).stderr
    (tmp_path / "mend").touch()
    retried = dev.cli("job", "retry", "-wait", "mended")
    assert retried.stdout == "g[1]/t: ok\n" and "broken" not in retried.stderr


def test_a_gang_is_followed_through_its_restart(dev):
    script = (
        'echo "$RANK of $WORLD_SIZE, attempt $NOMAD_GANG_ATTEMPT"\n'
        'case "$NOMAD_GANG_ATTEMPT $RANK" in "1 0") exec sleep 600;; "1 1") exit 7;; esac'
    )
    done = dev.cli("submit", "-gang", "-count", 2, "-retries", 1, "--", "sh", "-c", script)
    assert set(done.stdout.splitlines()) >= {
        "main[1]/main: 1 of 2, attempt 1",
        "main[0]/main: 0 of 2, attempt 2",
        "main[1]/main: 1 of 2, attempt 2",
    }


def test_a_gang_exits_with_the_code_of_the_member_that_failed(dev):
    script = 'trap "exit 1" INT TERM; [ $RANK = 1 ] && exit 7; while :; do sleep 0.05; done'
    done = dev.cli("submit", "-gang", "-count", 3, "--", "sh", "-c", script, rc=7)
    assert "main[1] failed (exit code 7)" in done.stderr
    assert len(dev.allocs(job_id(done))) == 3
    assert "rank 1 failed" in dev.cli("job", "status", job_id(done)).stdout
    assert dev.cli("job", "retry", "-wait", job_id(done), rc=7)
    assert "cap" in dev.cli("submit", "-gang", "-max-running", 1, "true", rc=1).stderr
