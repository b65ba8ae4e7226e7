import subprocess
import sys

from tests.faults.rounds import FAULTS
from tests.support.needs import ROOT, needs_program, needs_root


@needs_root
@needs_program("ip", "nft", "unshare", "nsenter", "setpriv")
def test_the_history_is_linearizable_through_one_round_of_each_fault():
    command = [sys.executable, "-m", "tests.faults.rounds", "--rounds", str(len(FAULTS))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(FAULTS)} rounds, linearizable" in done.stdout
