import pytest

from tests.faults.mutants import IN_GANGS, check_caught
from tests.faults.simulator import GANGS, run_seed


@pytest.mark.parametrize("seed", range(40))
def test_gangs_keep_their_promises_under_faults(seed):
    run_seed(seed, GANGS)


@pytest.mark.parametrize("bug", IN_GANGS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(IN_GANGS[bug])
