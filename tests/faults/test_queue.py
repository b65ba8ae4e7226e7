import pytest

from steppe_scheduler.admission.lines import Lines
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.admission.reservation import Reserver
from tests.faults.mutants import Mutant, check_caught
from tests.faults.queues import OUT_OF_TURN, TAKES_RESERVED
from tests.faults.simulator import QUEUE, run_seed

MUTANTS = {
    "the head reserves nothing": Mutant(
        Reserver.reserve, "if slots is None:", "if True:", TAKES_RESERVED, only=QUEUE
    ),
    "a line goes from its end": Mutant(
        Queue._enter,
        "place_of(state, blocked, now)",
        "place_of(state, blocked, now)._replace(due=-since)",
        OUT_OF_TURN,
        only=QUEUE,
    ),
    "the next in line is not woken": Mutant(
        Lines.remove,
        "promoted.append(line.entries[0].key)",
        "pass",
        "waited for an evaluation that never came",
        only=QUEUE,
    ),
}


@pytest.mark.parametrize("seed", range(16))
def test_the_queue_keeps_its_order_and_its_reservations_under_faults(seed):
    run_seed(seed, QUEUE)


@pytest.mark.parametrize("bug", MUTANTS)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug):
    check_caught(MUTANTS[bug])
