"""`steppe simulate -trace`, with no server."""

import json
import signal
import subprocess

import pytest

from steppe_cli.main import run
from tests.cli.helpers import offline
from tests.support.cluster import STEPPE, clean_environment
from tests.support.swf import line, write_log


@pytest.fixture
def log(tmp_path):
    """Job 1 runs from 0 to its limit of 100, job 2 from then to 120, and job 3 at once."""
    return write_log(
        tmp_path,
        line(3, 150, 50, 2),
        line(1, 0, 110, 3, 100, wait=0),
        line(2, 20, 20, 3, 60, wait=180),
        line(4, 160, 10, 5, 60, wait=0),
        line(5, 170, -1, 1, 60, status=5),
    )


def refusal(capsys, *words):
    assert run(["simulate", *map(str, words)]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    return err


def test_the_report_stands_beside_the_logs_own_figures(log):
    done = offline("simulate", "-trace", log, rc=0)
    assert done.stderr.splitlines() == [f"Replayed {number} of 3 jobs" for number in range(4)]
    assert done.stdout.splitlines() == [
        "4 nodes of 1 processor",
        "",
        "Figure                 Replayed  Recorded",
        "Jobs                   3         2",
        "Mean wait              27s       1m30s",
        "Median wait            0s        1m30s",
        "95th percentile wait   1m20s     3m0s",
        "Longest wait           1m20s     3m0s",
        "Mean bounded slowdown  2.3       5.5",
        "Utilisation            57.5%     44.3%",
        "",
        "1 job had no limit.",
        "1 job ended at the limit, sooner than in the log.",
        "",
        "Left Out",
        "Lines  Reason",
        "1      cancelled before it started",
        "1      wider than the machine",
    ]


def test_json_has_the_figures_at_its_top_level(log, capsys):
    assert run(["simulate", "-trace", str(log), "-json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["MeanBoundedSlowdown"] == pytest.approx(7 / 3)
    assert report["LongestWaitSeconds"] == 80
    assert report["Recorded"]["LongestWaitSeconds"] == 180
    assert {why: lines for why, lines in report["LeftOut"].items() if lines} == {
        "CancelledBeforeStart": 1,
        "WiderThanMachine": 1,
    }


def test_flags_describe_the_machine_of_a_log_with_no_header(tmp_path, capsys):
    log = write_log(tmp_path, line(1, 0, 10, 3, user=1), line(2, 0, 10, 3, user=2), header="")
    assert "no MaxProcs in its header; give that with -processors" in refusal(capsys, "-trace", log)
    for per_node, wait in [(1, 0), (2, 10)]:
        flags = ["-processors=6", f"-processors-per-node={per_node}", "-namespace-per=user"]
        assert run(["simulate", "-trace", str(log), "-json", *flags]) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["LongestWaitSeconds"], report["Recorded"]) == (wait, None)


def test_a_log_with_nothing_to_replay_is_an_error(tmp_path, capsys):
    assert "has no jobs" in refusal(capsys, "-trace", write_log(tmp_path))
    too_wide = write_log(tmp_path, line(1, 0, 10, 5))
    assert "wider than the machine: 1" in refusal(capsys, "-trace", too_wide)


def test_flags_about_a_cluster_are_refused_by_name(log, capsys):
    flags = "drain lose-datacenter add-nodes like snapshot var var-file verbose address namespace"
    for flag in flags.split():
        assert f"-{flag} does not apply" in refusal(capsys, "-trace", log, f"-{flag}=1")


def test_job_files_and_a_log_do_not_mix(log, capsys):
    assert "Job files do not apply" in refusal(capsys, "-trace", log, "web.nomad.hcl")
    for flag in ("-processors=4", "-processors-per-node=4", "-namespace-per=user"):
        name = flag.partition("=")[0]
        assert f"{name} does not apply" in refusal(capsys, "-drain", "node-1", flag)


def test_ctrl_c_ends_it_with_no_figures_and_no_traceback(tmp_path):
    log = write_log(tmp_path, *(line(number, number, 1, 4, 60) for number in range(10_000)))
    with subprocess.Popen(
        [STEPPE, "simulate", "-trace", log],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=clean_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "Replayed 0 of 10000 jobs\n"
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err
