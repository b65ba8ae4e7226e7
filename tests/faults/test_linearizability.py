import itertools
import random

import pytest

from tests.faults.linearizability import UNKNOWN, Call, first_impossible_call

WRITE = Call(0, 1, None, "a")


@pytest.mark.parametrize(
    "history",
    [
        [WRITE, Call(2, 3, "a")],
        [Call(0, 9, None, "a"), Call(1, 2, None), Call(3, 4, "a")],
        [Call(0, UNKNOWN, None, "a"), Call(1, 2, None), Call(8, 9, "a")],
        [Call(0, UNKNOWN, None, "a"), Call(1, 2, None, "b"), Call(3, 4, "b")],
        [Call(0, 3, None, "a", succeeded=False), Call(1, 2, None, "b")],
        pytest.param([*[Call(0, 9, None)] * 60, WRITE], id="many reads open at once"),
    ],
)
def test_a_possible_history_passes(history):
    assert first_impossible_call(history) is None


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([WRITE, Call(2, 3, None)], id="lost write"),
        pytest.param([WRITE, Call(0, 2, None, "b")], id="two winners"),
        pytest.param([WRITE, Call(2, 3, "b")], id="value from nowhere"),
        pytest.param([Call(0, 9, None, "a"), Call(1, 2, "a"), Call(3, 4, None)], id="stale read"),
        pytest.param([Call(0, 1, None, "a", succeeded=False)], id="refused by its own retry"),
    ],
)
def test_an_impossible_history_fails_at_its_last_call(history):
    assert first_impossible_call(history) == history[-1]


def explains(order):
    value = None
    for position, call in enumerate(order):
        if not call.fits(value) or any(later.end < call.start for later in order[position:]):
            return False
        value = call.after(value)
    return True


def test_the_checker_agrees_with_trying_every_order():
    rng, verdicts = random.Random(1), []
    for _ in range(500):
        history = []
        for _ in range(5):
            start, written = rng.random(), rng.choice((None, "a", "b"))
            seen, succeeded = rng.choice((None, None, "a", "b")), not written or rng.random() < 0.6
            history.append(Call(start, start + rng.random(), seen, written, succeeded))
        verdicts.append(any(map(explains, itertools.permutations(history))))
        assert (first_impossible_call(history) is None) == verdicts[-1], history
    assert 25 < sum(verdicts) < 475  # both verdicts were put to the test
