import pytest

from steppe_fsm.store.job_affinity import JobAffinityIndexes
from steppe_scheduler.blocked.other_jobs import OtherJobs
from tests.faults.mutants import Mutant, check_caught
from tests.faults.simulator import AFFINITY, run_seed

MUTANTS = {
    "not_with_job holds in one direction": Mutant(
        JobAffinityIndexes.bonds,
        "sorted(theirs)",
        "()",
        "placed against a rule between jobs",
        only=AFFINITY,
    ),
    "the other job's arrival wakes nobody": Mutant(
        OtherJobs.take_nodes,
        "sorted(found)",
        "[]",
        "no convergence|an evaluation that never came",
        only=AFFINITY,
    ),
}


@pytest.mark.parametrize("seed", range(4))
def test_rules_between_jobs_hold_under_faults_and_what_fits_is_placed(seed):
    assert run_seed(seed, AFFINITY).counts["allocations"]


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug])
