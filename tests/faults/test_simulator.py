import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from steppe_fsm import plans
from steppe_server.raft.engine import Engine
from tests.faults.fake_disk import Drive
from tests.faults.simulator import SeedFailed, run_seed
from tests.support.needs import ROOT

SEEDS = 80
SEEDS_TO_CATCH_A_BUG = 200


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_cluster_keeps_its_promises_under_faults(seed):
    run_seed(seed)


def test_a_seed_replays_exactly_in_another_process():
    def replay(hash_seed):
        command = [sys.executable, "-m", "tests.faults.soak", "--replay", "3"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    assert replay("1") == f"seed 3 passed, with trace {run_seed(3).trace:08x}\n" == replay("2")
    assert run_seed(4).trace != run_seed(3).trace


def take_any_term_for_this_one(engine, sender, message, receive=Engine.receive):
    receive(engine, sender, replace(message, term=max(message.term, engine.term)))


PLANTED = {
    "no fsync": (Drive, "sync", lambda self, name: None),
    "no term check": (Engine, "receive", take_any_term_for_this_one),
    "no second check of a plan": (plans, "placement_refusal", lambda *_: None),
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught_and_its_seed_passes_without_it(bug, monkeypatch):
    only = "stall_links" if bug == "no term check" else None  # in the full mix it takes longer
    with monkeypatch.context() as patch, pytest.raises(SeedFailed, match="--replay") as caught:
        patch.setattr(*PLANTED[bug])
        for seed in range(SEEDS_TO_CATCH_A_BUG):
            run_seed(seed, only)
    print(caught.value)
    run_seed(seed, only)
