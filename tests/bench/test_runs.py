"""The benchmarks still drive the product and verify it. No time is judged here."""

import re
import subprocess
import sys

from bench.report import Result, report
from tests.support.needs import ROOT
from tests.support.swf import line, write_log


def run(*words):
    done = subprocess.run([sys.executable, "-m", *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_shared_workload_runs_against_steppe():
    target = "bench.target:SteppeCluster"
    output = run("bench", "-s", "1", "-t", target, "spread:nodes=60,allocs=120")
    assert "allocs=120 " in output
    assert "datacenter_skew=0 rack_skew=0" in output


def test_a_growth_workload_places_lists_snapshots_and_restarts():
    assert "restart_s=" in run("bench.growth", "size:nodes=5,allocs=50")


def test_the_backlog_workload_counts_the_entries_of_a_tasks_end():
    output = run("bench.growth", "backlog:blocked=40,varied=1,ends=4,failures=1")
    assert float(re.search(r"end_entries=(\S+)", output)[1]) <= 10


def test_the_queue_trace_reports_a_replay(tmp_path):
    log = write_log(tmp_path, line(1, 0, 30, 2, 60), line(2, 0, 30, 2, 60))
    output = run("bench.queue_trace", str(log), "-processors", "2")
    assert "mean_bounded_slowdown=1.5 mean_wait_s=15 longest_wait_s=30 " in output


def test_the_queue_workload_finds_a_successor_for_each_end_and_outlives_the_leader():
    output = run("bench.growth", "queue:jobs=30,nodes=2,ends=3")
    assert "successors=3 " in output
    assert "new_leader_s=" in output


def test_the_report_gives_medians_and_their_ratio_but_the_worst_of_faults():
    runs = [("theirs", 10, 0), ("theirs", 30, 0), ("theirs", 80, 0)]
    runs += [("ours", 1, 0), ("ours", 2, 1), ("ours", 9, 0)]
    text = report([Result("w", 3, name, {"wall_s": s, "elections": n}) for name, s, n in runs])
    assert "2 (1-9)" in text
    assert "elections=1" in text
    assert text.endswith("ratio of w x3: wall_s 15")


def test_the_report_takes_repeated_runs_that_have_no_wall_time():
    text = report([Result("w", 3, "ours", {"status_s": seconds}) for seconds in (1, 2, 9)])
    assert "status_s=2 " in text
