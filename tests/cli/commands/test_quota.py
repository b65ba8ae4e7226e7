"""`steppe quota`."""

import re
import signal

import pytest

from steppe_cli.main import run
from tests.cli.helpers import QuickCluster, job_text, one_sentence, read_json
from tests.support.quotas import quota_text
from tests.support.waiting import until


@pytest.mark.parametrize("flags", [(), ("-json",)])
def test_the_example_is_applied_attached_read_and_deleted(dev, tmp_path, flags):
    file, name = tmp_path / "spec", "default-quota"
    dev.cli("quota", "init", *flags, file)
    assert "exists" in one_sentence(dev.cli("quota", "init", file, rc=1))
    assert "does not exist" in one_sentence(
        dev.cli("namespace", "apply", "-quota", name, "a", rc=1)
    )
    dev.cli("quota", "apply", *flags, file)
    dev.cli("namespace", "apply", "-quota", name, "a")
    dev.cli("namespace", "apply", "-weight", "2", "a")
    assert name in dev.cli("quota", "list").stdout
    for command in (("quota", "status", name), ("namespace", "status", "a")):
        assert re.search(r"(?s)cpu \(MHz\) +0 +8000.*device gpu +0 +2\n", dev.cli(*command).stdout)
    before = read_json(dev, "quota", "inspect", name)
    file.write_text(dev.cli("quota", "inspect", name).stdout)
    dev.cli("quota", "apply", file)
    assert read_json(dev, "quota", "inspect", name)["Limits"] == before["Limits"]
    assert "in use" in one_sentence(dev.cli("quota", "delete", name, rc=1))
    dev.cli("namespace", "apply", "-quota", "", "a")
    dev.cli("quota", "delete", name)
    dev.cli("namespace", "delete", "a")
    assert read_json(dev, "quota", "list") == []


def test_every_command_that_tells_of_a_wait_names_the_quota(dev):
    (dev.folder / "tight.hcl").write_text(quota_text("tight", "cpu = 150"))
    dev.cli("quota", "apply", "tight.hcl")
    dev.cli("namespace", "apply", "-quota", "tight", "tight")
    text = job_text("limited", job='namespace = "tight"', group="count = 2")
    (dev.folder / "limited.hcl").write_text(text)
    for words in (
        "job plan limited.hcl",
        "simulate limited.hcl",
        "job run limited.hcl",
        "job status -namespace tight limited",
        "job explain -namespace tight limited",
    ):
        output = dev.cli(*words.split(), rc=None).stdout
        assert re.search(r'(?i)quota "tight".*cpu exhausted \(200 needed > 150 limit\)', output)
        assert not re.search("(?i)add a node|exhausted on", output)
    dev.cli("job", "stop", "-purge", "-namespace", "tight", "limited")
    until(lambda: dev.cli("namespace", "delete", "tight", rc=None).returncode == 0, "its end")
    dev.cli("quota", "delete", "tight")


def test_a_snapshot_and_the_log_carry_a_quota(tmp_path, capsys):
    with QuickCluster(tmp_path) as cluster:
        (server,) = cluster.start_servers(1)
        (tmp_path / "q.hcl").write_text(quota_text("kept", "cpu = 123"))
        cluster.cli("quota", "apply", "q.hcl")
        cluster.cli("namespace", "apply", "-quota", "kept", "default")
        assert server.kill(signal.SIGTERM) == 0
        assert run(["operator", "raft", "logs", str(server.data_dir)]) == 0
        assert re.search(r'"PutQuota".*"kept".*"cpu": ?123', capsys.readouterr().out)
        server.start()
        cluster.leader()
        cluster.cli("operator", "snapshot", "save", "saved.snap")
        cluster.cli("namespace", "apply", "-quota", "", "default")
        cluster.cli("quota", "delete", "kept")
        restored = cluster.cli("operator", "snapshot", "restore", "-yes", "saved.snap").stdout
        assert re.search(r"(?s)Quotas.*kept +returns", restored)
        status = cluster.cli("quota", "status", "kept").stdout
        assert re.search(r"(?s)Namespaces += default.*cpu \(MHz\) +0 +123", status)
