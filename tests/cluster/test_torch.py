"""Real `torch.distributed` in a gang, with no flags."""

import subprocess
import sys

import pytest

from tests.cluster.torch_story import TORCH
from tests.support.needs import ROOT, needs_program, needs_root


@needs_root
@needs_program("ip", "unshare", "nsenter", "mount")
@pytest.mark.skipif(not (TORCH / "torchrun").exists(), reason="needs PyTorch in .tools/torch")
def test_an_all_reduce_over_two_hosts_goes_on_after_a_kill_and_runs_under_torchrun(tmp_path):
    command = (sys.executable, "-m", "tests.cluster.torch_story", tmp_path)
    subprocess.run([ROOT / "tests/support/loopback-only", *command], cwd=ROOT, check=True)
