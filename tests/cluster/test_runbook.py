import subprocess
import sys

from tests.support.cluster import clean_environment
from tests.support.needs import ROOT, needs_program, needs_root

pytestmark = [needs_root, needs_program("ip", "unshare")]


def test_the_runbook_on_five_hosts_with_tls_and_acls(tmp_path):
    """Its namespaces take every process and every link with them when the story ends."""
    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    story = [sys.executable, "-m", "tests.cluster.runbook_story", tmp_path]
    done = subprocess.run([*apart, *story], cwd=ROOT, env=clean_environment(), timeout=280)
    for log in sorted(tmp_path.glob("*/agent.log")):
        print(f"--- {log.parent.name}\n{log.read_text()[-3000:]}")
    assert done.returncode == 0
