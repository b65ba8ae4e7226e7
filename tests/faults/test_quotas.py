import pytest

from steppe_fsm.handlers.quotas import PlanCheck
from steppe_scheduler.admission.quota_queue import QuotaQueue
from tests.faults.mutants import Mutant, check_caught
from tests.faults.quotas import OVER_QUOTA
from tests.faults.simulator import QUOTAS, run_seed

MUTANTS = {
    "no check of the quota at commit": Mutant(
        PlanCheck.refusal, "ledger.exceeded(charge)", "False", OVER_QUOTA, only=QUOTAS
    ),
    "a changed quota wakes nobody": Mutant(
        QuotaQueue._close,
        "self._outdated |= dict.fromkeys(account.refused.rows)",
        "pass",
        "no convergence|an evaluation that never came",
        only=QUOTAS,
    ),
}


def test_quotas_hold_under_faults_and_what_fits_is_placed():
    outcomes = [run_seed(seed, QUOTAS) for seed in range(16)]
    assert sum(each.counts["waits for a quota"] for each in outcomes) > 0


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug])
