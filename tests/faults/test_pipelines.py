import pytest

from steppe_scheduler.reconcile.stepped import SteppedReconciler
from tests.faults.simulator import PIPELINES, SeedFailed, run_seed

SEEDS = range(16)


def test_pipelines_keep_their_order_and_caps_under_faults():
    outcomes = [run_seed(seed, PIPELINES) for seed in SEEDS]
    assert sum(each.counts["retry_pipeline"] for each in outcomes) > 0


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("check_dependencies", lambda self, others: ("", ""), "before its dependency"),
        ("_ready_by_index", lambda self: None, "before its dependency"),
        ("_room", lambda self: self.group.count, "more than max_running"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, method, wrong, message):
    monkeypatch.setattr(SteppedReconciler, method, wrong)
    with pytest.raises(SeedFailed, match=message):
        for seed in SEEDS:
            run_seed(seed, PIPELINES)
