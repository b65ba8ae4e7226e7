"""A forecast, and then the same events on real servers, nodes and processes."""

import json

import pytest

from steppe_model.api import jobs
from steppe_model.api.common import GetRequest
from tests.cli.helpers import job_text, offline, one_sentence
from tests.support.cluster import Cluster
from tests.support.waiting import until

ROOM_FOR_THREE = "memory_total_mb = 350\ncpu_total_compute = 4000"
FATES = ("Placed", "Moved", "Stopped", "Preempted", "Waiting")


def write_job(cluster, name, count, priority=50):
    path = cluster.folder / f"{name}.nomad.hcl"
    group = f'count = {count}\nmigrate {{ min_healthy_time = "50ms" }}'
    task = "resources { memory = 100 }"
    path.write_text(job_text(name, job=f"priority = {priority}", group=group, task=task))
    return path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """`web` fills node "old". Node "new", in another datacenter, is empty."""
    with Cluster(tmp_path_factory.mktemp("simulate")) as cluster:
        cluster.start_servers(1, grace="60s")
        cluster.start_node("old", ROOM_FOR_THREE)
        cluster.cli("job", "run", write_job(cluster, "web", 3, priority=20))
        cluster.start_node("new", ROOM_FOR_THREE, top='datacenter = "dc2"')
        cluster.cli("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
        yield cluster


def test_a_saved_snapshot_needs_no_server(cluster):
    saved = cluster.folder / "saved.snap"
    cluster.cli("operator", "snapshot", "save", saved)
    moved = offline("simulate", "-snapshot", saved, "-lose-datacenter", "dc1", rc=0).stdout
    assert [line.split() for line in moved.splitlines() if line.startswith("web.g[0]")] == [
        ["web.g[0]", "moved", "old", "new"]
    ]
    assert moved.endswith("Nothing would wait.\n")

    big = write_job(cluster, "big", 9, priority=20)
    short = offline("simulate", "-snapshot", saved, big, rc=2).stdout
    assert 'Dimension "memory" exhausted' in short
    assert short.endswith("6 allocations would wait.\n")
    offline("simulate", "-snapshot", saved, "-add-nodes", 2, "-like", "old", big, rc=0)

    for flags, words in [
        (["-snapshot", saved], "Give job files"),
        (["-snapshot", saved, "-add-nodes", 1], "-like"),
        (["-snapshot", saved, "-drain", "olt"], 'did you mean "old"'),
        (["-snapshot", big, "-drain", "old"], "is not a Steppe snapshot"),
        (["-snapshot", saved.with_name("none"), "-drain", "old"], "Cannot read"),
    ]:
        assert words in one_sentence(offline("simulate", *flags, rc=1))


def test_doing_it_for_real_gives_the_same_counts(cluster):
    urgent, before = write_job(cluster, "urgent", 2, priority=80), cluster.allocs("web")
    printed = cluster.cli("simulate", "-json", "-drain", "old", urgent, rc=2).stdout
    foreseen = {g["JobID"]: [g[fate] for fate in FATES] for g in json.loads(printed)["Groups"]}
    assert foreseen == {"urgent": [2, 0, 0, 0, 0], "web": [0, 1, 2, 2, 2]}
    assert cluster.allocs("web") == before

    cluster.cli("node", "drain", "-enable", "-yes", "old")
    cluster.cli("job", "run", urgent)

    def observed(job_id, earlier):
        found = cluster.allocs(job_id)
        was = {each.index: each.node_id for each in earlier}
        now = {each.index: each.node_id for each in found if each.live}
        summary = cluster.api.call(jobs.SUMMARY, GetRequest(job_id)).summary
        return [
            len(now.keys() - was.keys()),
            sum(now[index] != was[index] for index in now.keys() & was.keys()),
            len(was.keys() - now.keys()),
            sum(each.desired_status == "evict" for each in found),
            summary.groups["g"].queued,
        ]

    until(
        lambda: {"urgent": observed("urgent", []), "web": observed("web", before)} == foreseen,
        "the counts of the forecast",
    )
