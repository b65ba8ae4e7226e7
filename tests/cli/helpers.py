"""Job text, and the installed command without a cluster."""

import contextlib
import io
import json
import os
import subprocess
from unittest import mock

from steppe_cli.main import run
from tests.support.cluster import STEPPE, Cluster, clean_environment
from tests.support.needs import ROOT
from tests.support.ports import free_port

EXAMPLES = ROOT / "examples"


class QuickCluster(Cluster):
    """Saves an interpreter's start by running a command line in this process.

    Those that read standard input or handle signals still go through the installed command.
    """

    def cli(self, *args, rc=0, stdin="", via=None):
        words = list(map(str, args))
        if stdin or {"exec", "lock"} & set(words[:2]):
            return super().cli(*args, rc=rc, stdin=stdin, via=via)
        addresses = ",".join(each.rpc for each in ([via] if via else self.servers))
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            mock.patch.dict(os.environ, clean_environment(STEPPE_ADDR=addresses), clear=True),
            mock.patch.multiple("sys", stdin=io.StringIO(), stdout=out, stderr=err),
            contextlib.chdir(self.folder),
        ):
            status = run(words)
        done = subprocess.CompletedProcess(
            words, status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
        )
        assert rc in (None, status), done
        return done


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
    (cluster.folder / "job.hcl").write_text(job_text(name, **parts))
    return cluster.cli("job", "run", *flags, "job.hcl", rc=rc)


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
