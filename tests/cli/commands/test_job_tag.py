"""`job tag`, what takes a tag, and -preserve-resources."""

import pytest

from tests.cli.helpers import one_sentence, read_json, run_job

EMPTY = {"group": "count = 0"}


def test_a_version_is_tagged_compared_and_reverted_to(dev):
    for script in ("one", "two", "three"):
        run_job(dev, "tagged", "-detach", script=script, **EMPTY)
    dev.cli("job", "tag", "apply", "-name=known good", "-version=0", "-description=ok", "tagged")
    shown = dev.cli("job", "history", "-p", "-diff-tag", "known good", "tagged").stdout
    assert "Tag Name        = known good\nTag Description = ok" in shown
    assert '"one" => "three"' in shown and '"two" => "three"' not in shown
    dev.cli("job", "revert", "-detach", "tagged", "known good")
    versions = read_json(dev, "job", "history", "tagged")
    assert versions[0]["TaskGroups"] == versions[-1]["TaskGroups"]
    assert [bool(each["VersionTag"]) for each in versions] == [False, False, False, True]
    dev.cli("job", "tag", "unset", "-name", "known good", "tagged")
    assert "no tag" in one_sentence(dev.cli("job", "revert", "tagged", "known good", rc=1))
    dev.cli("job", "stop", "-purge", "-detach", "tagged")


@pytest.mark.parametrize("name", ["", "7", "a/b", "..", "a\nb", "x" * 129])
def test_a_name_that_could_not_be_used_is_refused(dev, name):
    run_job(dev, "untagged", "-detach", **EMPTY)
    assert "tag" in one_sentence(dev.cli("job", "tag", "apply", "-name", name, "untagged", rc=1))
    assert read_json(dev, "job", "inspect", "untagged")["VersionTag"] is None
    dev.cli("job", "stop", "-purge", "-detach", "untagged")


def test_plan_and_run_preserve_resources(dev):
    run_job(dev, "sized", "-detach", task="resources { memory = 50 }", **EMPTY)
    changed = {"script": "other", "task": "resources { memory = 70 }", **EMPTY}
    run_job(dev, "sized", "-output", **changed)
    planned = dev.cli("job", "plan", "-preserve-resources", "job.hcl", rc=1).stdout
    assert "MemoryMB" not in planned and " -preserve-resources job.hcl" in planned
    assert "MemoryMB" in dev.cli("job", "plan", "job.hcl", rc=1).stdout
    run_job(dev, "sized", "-detach", "-preserve-resources", **changed)
    (task,) = read_json(dev, "job", "inspect", "sized")["TaskGroups"][0]["Tasks"]
    assert (task["Resources"]["MemoryMB"], task["Config"]["args"][1]) == (50, "other")
    dev.cli("job", "stop", "-purge", "-detach", "sized")
