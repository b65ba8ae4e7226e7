"""Steppe runs from a wheel and from a git URL, outside the checkout; and `make run` works."""

import os
import signal
import site
import subprocess
import sys
import venv

import psutil
import pytest

from tests.support.cluster import Cluster, clean_environment, fetch, is_running, supervised
from tests.support.needs import ROOT, needs_program, needs_root
from tests.support.waiting import until


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=240)


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@needs_program("git")
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_steppe_runs_the_web_service(tmp_path, source, monkeypatch):
    monkeypatch.chdir(ROOT)
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    # The dependencies are borrowed. Path files there are not read, so the checkout stays unseen.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--ignore-installed"]
    run(*pip, "--no-deps", "--no-build-isolation", "--no-index", source(tmp_path))
    show = [python, "-c", "import steppe_server; print(steppe_server.__file__)"]
    assert subprocess.check_output(show, cwd=tmp_path, text=True).startswith(str(packages))

    with Cluster(tmp_path, program=str(python.with_name("steppe"))) as cluster:
        agent = cluster.start_dev()
        cluster.cli("job", "run", ROOT / "examples/web.nomad.hcl")
        (port,) = cluster.wait("web", "running")[0].grant.ports
        assert "Hello" in until(lambda: fetch(f"http://127.0.0.1:{port.value}/"), "the page")
        assert "<html" in fetch(f"{agent.http}/ui/")


@needs_root
@needs_program("unshare", "nsenter", "ip")
def test_the_quickstart_serves_a_page_and_ctrl_c_leaves_nothing(tmp_path):
    command = [
        ROOT / "tests/support/loopback-only",
        sys.executable,
        ROOT / "examples/quickstart.py",
    ]
    environment = clean_environment(TMPDIR=str(tmp_path))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = process.stdout.readline().split()[-1]
            get = f"from tests.support.cluster import fetch; print(fetch({url!r}))"
            inside = ["nsenter", f"--net=/proc/{process.pid}/ns/net", sys.executable, "-c", get]
            assert "Hello from web" in subprocess.check_output(inside, text=True, cwd=ROOT)
            started = psutil.Process(process.pid).children() + supervised(*tmp_path.iterdir())
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert len(started) >= 3  # the agent, its supervisor and the task
    until(lambda: not any(map(is_running, started)), "every process to end")
    assert os.listdir(tmp_path) == []
