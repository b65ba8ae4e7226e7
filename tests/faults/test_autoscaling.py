import collections

import pytest

from steppe_fsm.handlers import scaling
from steppe_scheduler.autoscaling import load
from tests.faults.mutants import Mutant, check_caught
from tests.faults.simulator import AUTOSCALING, run_seed
from tests.faults.truth.demand import DURING_ROLLOUT, TOO_FEW, TOO_SOON

MUTANTS = {
    "no cooldown": Mutant(
        scaling.is_cooling_down, " + group.scaling.cooldown", "", TOO_SOON, only=AUTOSCALING
    ),
    "a missing reading passes for an idle instance": Mutant(
        load.load_of, " and len(known) == len(shares)", "", TOO_FEW, only=AUTOSCALING
    ),
    "a deployment holds nothing back": Mutant(
        scaling.is_rolling_out, "deployment.active", "False", DURING_ROLLOUT, only=AUTOSCALING
    ),
}


def test_a_count_follows_its_demand_under_faults():
    counts = sum((run_seed(seed, AUTOSCALING).counts for seed in range(12)), collections.Counter())
    assert counts["steps up"] > 0
    assert counts["steps down"] > 0


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug])
