import pytest

from steppe_fsm.handlers import rebalances
from steppe_scheduler.rebalance import balancing, keeping, movable, targets
from tests.faults.mutants import Mutant, check_caught
from tests.faults.rebalancing import BUNCHED
from tests.faults.simulator import REBALANCE, run_seed
from tests.faults.truth.moves import FLAPS, MUST_STAY, TOO_MANY_MOVES

MUTANTS = {
    "a move need not gain anything": Mutant(
        balancing.improvements, "gains.better", "gains.no_worse", FLAPS, only=REBALANCE
    ),
    "a job may chase one that shuns it": Mutant(
        targets.find_target, " & ~gains.harmful", "", FLAPS, only=REBALANCE
    ),
    "what is out of service does not count against the limit": Mutant(
        rebalances.spare_moves, "group.count - serving", "0", TOO_MANY_MOVES, only=REBALANCE
    ),
    "a sticky disk is left behind": Mutant(
        movable.never_moves, "why_fixed(group)", '""', MUST_STAY, only=REBALANCE
    ),
    "a job is kept balanced only once": Mutant(
        keeping.is_due, "not last.failures or", "last.failures and", BUNCHED, only=REBALANCE
    ),
}


def test_moves_keep_to_their_limits_under_faults_and_come_to_an_end():
    outcomes = [run_seed(seed, REBALANCE) for seed in range(12)]
    assert sum(each.counts["moves"] for each in outcomes) > 12


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug])
