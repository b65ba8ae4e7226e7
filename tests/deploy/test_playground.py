import subprocess

import psutil

from tests.support.cluster import STEPPE, clean_environment
from tests.support.needs import ROOT, needs_program, needs_root
from tests.support.waiting import until

pytestmark = [needs_root, needs_program("ip", "nsenter")]
JOB = """
job "idle" {
  group "app" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["600"]
      }
    }
  }
}"""


def test_agents_obey_the_prompt_and_leaving_ends_even_an_orphaned_task(tmp_path):
    command = [ROOT / "tests/support/loopback-only", STEPPE, "playground", "-servers=1", "-nodes=2"]
    env, pipe = clean_environment(TMPDIR=str(tmp_path)), subprocess.PIPE
    operators = env | {"STEPPE_CACERT": "of/another/cluster.pem"}
    streams = {"stdin": pipe, "stdout": pipe, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=operators, **streams) as game:

        def lines_until(start):
            found = []
            for line in game.stdout:
                found.append(line.split())
                if line.startswith(start):
                    return found
            raise AssertionError(found)

        def tasks():
            return [p for p in psutil.Process(game.pid).children(True) if p.name() == "sleep"]

        try:
            shown = lines_until("Type")
            assert [line[:3] for line in shown[1:4]] == [
                ["server1", "dc1", "running"],
                ["node1", "dc1", "running"],
                ["node2", "dc2", "running"],
            ]
            inside = ["nsenter", f"--net=/proc/{game.pid}/ns/net", STEPPE]
            subprocess.run(
                [*inside, "run", "-detach", "-"], input=JOB, text=True, env=env, check=True
            )
            (task,) = until(tasks, "the task")
            game.stdin.write("kill node1\nkill node2\nkill server1\nstart server1\nstatus\n")
            assert [line[2] for line in lines_until("node2")[-3:]] == ["running", "down", "down"]
            assert task.is_running()
        finally:
            game.terminate()
    assert game.returncode == 0
    assert not task.is_running()
    assert list(tmp_path.iterdir()) == []
