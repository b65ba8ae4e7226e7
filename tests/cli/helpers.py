"""Job text, and the installed command without a cluster."""

import json
import subprocess

from tests.support.cluster import STEPPE, clean_environment
from tests.support.needs import ROOT
from tests.support.ports import free_port

EXAMPLES = ROOT / "examples"


def job_text(name, script="sleep 600", kind="service", job="", group="", task="", update=""):
    rollout = f'update {{\n min_healthy_time = "50ms"\n {update}\n}}' if kind == "service" else ""
    return f"""job "{name}" {{
      type = "{kind}"
      {job}
      group "g" {{
        {group}
        {rollout}
        task "t" {{
          driver = "raw_exec"
          config {{
            command = "sh"
            args    = ["-c", {json.dumps(script)}]
          }}
          {task}
        }}
      }}
    }}"""


def run_job(cluster, name, *flags, rc=0, **parts):
    return cluster.cli("job", "run", *flags, "-", stdin=job_text(name, **parts), rc=rc)


def read_json(cluster, *args):
    return json.loads(cluster.cli(*args, "-json").stdout)


def environment(cluster):
    return clean_environment(STEPPE_ADDR=cluster.servers[0].rpc)


def offline(*args, rc, cwd=None, stdin="", **options):
    """STEPPE_ADDR names a loopback port on which nothing listens."""
    done = subprocess.run(
        [STEPPE, *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=90,
        cwd=cwd,
        env=clean_environment(STEPPE_ADDR=f"127.0.0.1:{free_port()}"),
        check=False,
        **options,
    )
    assert done.returncode == rc, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def one_sentence(done):
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: ")
    return line
