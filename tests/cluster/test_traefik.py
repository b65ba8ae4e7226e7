"""Behind real Traefik, with default settings, no change to a service drops a request."""

import re
import subprocess
import sys

import pytest

from bench.dropped.changes import CHANGES
from tests.support.needs import ROOT, needs_program, needs_root


@needs_root
@needs_program("traefik", "ip")
@pytest.mark.timeout(900)  # each change goes at its default pace, and builds on the one before
def test_no_change_drops_a_request():
    command = [ROOT / "tests/support/loopback-only", sys.executable, "-m", "bench.dropped"]
    printed = subprocess.run(
        command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    failed = dict(re.findall(r"steppe: (\w+): (\d+) of [1-9]\d* failed", printed))
    assert failed == {change.__name__: "0" for change in CHANGES}
