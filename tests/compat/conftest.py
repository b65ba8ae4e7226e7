"""Black-box harness for an agent that speaks the Nomad HTTP API.

Needs the stock `nomad` CLI on PATH and python-nomad. Tests share one `steppe agent -dev`,
and some drain or fill its node, so run them one at a time.
"""

import json
import os
import shutil
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from contextlib import ExitStack
from typing import NamedTuple

import nomad
import pytest

from tests.support.cluster import DIRECT, Cluster
from tests.support.waiting import until

JOB = """\
job "{name}" {{
  type        = "{kind}"
  datacenters = ["dc1"]
  {job}
  group "app" {{
    count = {count}
    {group}
    task "main" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sh"
        args    = ["-c", {script}]
      }}
      resources {{
        cpu    = 20
        memory = {memory}
      }}
      {task}
    }}
  }}
}}
"""


class Reply(NamedTuple):
    status: int
    headers: object
    text: str

    def json(self):
        return json.loads(self.text)


class Operator:
    """One test's view of the cluster. Every job it owns starts with `id`."""

    def __init__(self, addr, workdir):
        self.addr = addr
        self.workdir = workdir
        self.id = f"t{uuid.uuid4().hex[:10]}"
        self.api = nomad.Nomad(address=addr, timeout=15)
        self.undo = ExitStack()

    def cli(self, *args, rc=0, stdin="", timeout=45):
        """Run the CLI and check its exit code (rc=None accepts any)."""
        env = {k: v for k, v in os.environ.items() if not k.startswith("NOMAD_")}
        env.update(NOMAD_ADDR=self.addr, NOMAD_CLI_NO_COLOR="1", CHECKPOINT_DISABLE="1")
        done = subprocess.run(
            ["nomad", *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
            env=env,
            cwd=self.workdir,
            check=False,
        )
        report = f"nomad {args} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
        # A Go panic exits 2, which is also the code for "could not place".
        assert "panic:" not in done.stderr, report
        assert rc is None or done.returncode == rc, report
        return done

    def cli_json(self, *args):
        return json.loads(self.cli(*args).stdout)

    def http(self, method, path, body=None, **params):
        url = self.addr + path
        if params:
            url += "?" + urllib.parse.urlencode(params, doseq=True)
        data = None if body is None else json.dumps(body).encode()
        return self.fetch(urllib.request.Request(url, data=data, method=method))

    @staticmethod
    def fetch(request):
        try:
            response = DIRECT.open(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path, **params):
        reply = self.http("GET", path, **params)
        assert reply.status == 200, f"GET {path}: {reply.status} {reply.text}"
        return reply.json()

    def page(self, address, port, path="/"):
        """Body served by a task, or None while it is not answering."""
        assert address == "127.0.0.1", "the agent must hand out loopback addresses"
        try:
            reply = self.fetch(f"http://127.0.0.1:{port}{path}")
        except OSError:
            return None
        return reply.text if reply.status == 200 else None

    until = staticmethod(until)

    @staticmethod
    def holds(probe, what, seconds=1.5):
        """Check that `probe` stays true for a while."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            assert probe(), f"no longer true: {what}"
            time.sleep(0.1)

    def write(self, text, suffix=".nomad.hcl"):
        path = self.workdir / f"{uuid.uuid4().hex[:8]}{suffix}"
        path.write_text(text)
        return path

    def jobfile(self, script="exec sleep 600", *, top="", **parts):
        """Write a job with group "app" and task "main" running `script`.

        `top`, `job`, `group` and `task` add HCL at that level.
        """
        fields = {"name": self.id, "kind": "service", "count": 1, "memory": 32}
        fields |= {"job": "", "group": "", "task": ""} | parts
        return self.write(top + "\n" + JOB.format(script=json.dumps(script), **fields))

    def submit(self, *args, **parts):
        path = self.jobfile(*args, **parts)
        self.cli("job", "run", "-detach", path)
        return path

    def job(self, name=None):
        return self.get(f"/v1/job/{name or self.id}")

    def children(self):
        return self.get("/v1/jobs", prefix=f"{self.id}/")

    def allocs(self, status=None, name=None, **params):
        """The job's allocations, oldest first."""
        found = self.get(f"/v1/job/{name or self.id}/allocations", **params)
        found = [a for a in found if status in (None, a["ClientStatus"])]
        return sorted(found, key=lambda a: (a["CreateIndex"], a["Name"]))

    def evaluated(self):
        """Wait until the scheduler has nothing more to do for the job."""
        path = f"/v1/job/{self.id}/evaluations"
        until(lambda: all(each["Status"] != "pending" for each in self.get(path)), "the scheduler")

    def wait(self, status, count=1, name=None, **params):
        """Wait for exactly `count` (at least one) allocations in a client status."""

        def probe():
            found = self.allocs(status, name, **params)
            return found if len(found) == count else None

        return self.until(probe, f"{count} {status} allocation(s)")

    def deployment(self, version, status="successful"):
        """Wait for the deployment of a job version to reach a status."""

        def probe():
            for found in self.api.job.get_deployments(self.id):
                if (found["JobVersion"], found["Status"]) == (version, status):
                    return found
            return None

        return self.until(probe, f"deployment of version {version} to be {status}")

    def alloc(self, alloc):
        return self.get(f"/v1/allocation/{alloc['ID']}")

    def log(self, alloc, task="main"):
        """A task's stdout so far; empty until it has started."""
        reply = self.http(
            "GET",
            f"/v1/client/fs/logs/{alloc['ID']}",
            task=task,
            type="stdout",
            plain="true",
            namespace=alloc["Namespace"],
        )
        return reply.text if reply.status == 200 else ""

    def wait_log(self, alloc, text, task="main"):
        self.until(lambda: text in self.log(alloc, task), f"{text!r} from {task}")
        return self.log(alloc, task)

    def node(self):
        (stub,) = self.get("/v1/nodes")
        return self.get(f"/v1/node/{stub['ID']}")

    def remove_jobs(self):
        """Stop this test's jobs, wait for their tasks to end, then purge them."""
        mine = {"prefix": self.id, "namespace": "*"}

        def busy():
            return any(
                a["JobID"].startswith(self.id) and a["ClientStatus"] in ("pending", "running")
                for a in self.get("/v1/allocations", namespace="*")
            )

        def delete(**params):
            for job in self.get("/v1/jobs", **mine):
                path = f"/v1/job/{job['ID']}"
                self.http("DELETE", path, namespace=job["Namespace"], **params)

        delete()
        delete()  # A periodic parent may have launched a child meanwhile.
        self.until(lambda: not busy(), "this test's tasks to end")
        delete(purge="true")
        assert self.get("/v1/jobs", **mine) == []


@pytest.fixture(scope="session")
def stock_cli():
    if not shutil.which("nomad"):
        pytest.skip("needs nomad on PATH")


@pytest.fixture(scope="package")
def addr(stock_cli, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dev")) as cluster:
        yield cluster.start_dev().http


@pytest.fixture
def op(addr, tmp_path):
    operator = Operator(addr, tmp_path)
    with operator.undo:
        yield operator
        operator.remove_jobs()
