import re

import pytest

from steppe_fsm.store import guarantees
from steppe_scheduler.resources import holdings
from tests.faults.mutants import Mutant, planted
from tests.faults.simulator import GUARANTEES, SeedFailed, run_seed

SEEDS = range(16)
MUTANTS = {
    "what a namespace holds is counted twice": Mutant(
        guarantees.held_by,
        "(found.cpu, found.memory_mb, found.gpus)",
        "(2 * found.cpu, 2 * found.memory_mb, 2 * found.gpus)",
        "evicted from within its guarantee",
    ),
    "what a namespace holds is not counted against its guarantee": Mutant(
        guarantees.is_within, "others[each] + work[each]", "work[each]", "more than its guarantee"
    ),
    "a guarantee takes any work": Mutant(
        holdings.runs_again, "return job.type", "return True or job.type", "does not run again"
    ),
}


def test_guarantees_hold_under_faults_and_the_cluster_comes_to_rest():
    outcomes = [run_seed(seed, GUARANTEES) for seed in SEEDS]
    assert sum(each.counts["guarantees taken back"] for each in outcomes) > 0


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_a_planted_bug_is_caught(mutant):
    with planted(mutant), pytest.raises(SeedFailed, match=re.escape(mutant.caught_by)):
        for seed in SEEDS:
            run_seed(seed, GUARANTEES)
