import pytest

from steppe_client.runner import template_restarts as on_node
from steppe_fsm.handlers import deadlines, handovers, template_restarts
from tests.faults.mutants import Mutant, check_caught
from tests.faults.simulator import SERVICES, run_seed
from tests.faults.truth.availability import NOT_HALTED, OUT_OF_TURN, STOPS_FIRST, TOO_MANY_TURNS

MUTANTS = {
    "a handover does not wait for health": Mutant(
        handovers._handover_time,
        'if not new.healthy or new.client_status != "running":\n        return 0',
        "if not new.healthy:\n        return tx.now",
        STOPS_FIRST,
    ),
    "the leader sets no timer for a handover": Mutant(
        deadlines.may_have_deadline, "row.handover_at or ", "", "no convergence"
    ),
    "every allocation gets its turn at once": Mutant(
        template_restarts._advance_group,
        "if limit else waiting",
        "if 0 else waiting",
        TOO_MANY_TURNS,
    ),
    "a failure halts nobody": Mutant(
        template_restarts._advance_group,
        "if halted_by or not waiting:",
        "if not waiting:",
        NOT_HALTED,
    ),
    "a node does not wait for its turn": Mutant(
        on_node._may_restart, "if _serves_nobody(alloc):", "if True:", OUT_OF_TURN
    ),
}


def test_services_stay_up_through_drains_and_changed_variables_under_faults():
    counts = [run_seed(seed, SERVICES).counts for seed in range(20)]
    assert sum(each["handovers"] for each in counts)
    assert sum(each["turns to restart"] for each in counts)


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug]._replace(only=SERVICES))
