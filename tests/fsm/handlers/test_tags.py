"""Tags on versions, and versions that preserve their resources."""

import pytest
from msgspec.structs import replace

from steppe_fsm import commands
from steppe_fsm.handlers import tags
from steppe_fsm.handlers.versions import KEPT_VERSIONS
from steppe_model.api.jobs import RevertJobRequest, ScaleJobRequest
from steppe_model.errors import ConflictError, NotFoundError
from tests.support.records import make_group, make_job, make_task
from tests.support.world import World

KEY = "default", "web"


@pytest.fixture
def world():
    world = World()
    world.submit(make_job(count=0))
    yield world
    world.check()


def tag(world, name, version=None):
    return world.apply(commands.TagVersion(KEY, name, version)).written


def tagged(world):
    return {each.version: each.tag.name for each in world.state.history(KEY) if each.tag}


def release(world, times=1):
    for _ in range(times):
        world.submit(make_job(count=0, meta={"release": str(world.state.index)}))


def test_a_tagged_version_is_kept_until_its_tag_goes(world):
    tag(world, "good")
    release(world, KEPT_VERSIONS + 2)
    assert tagged(world) == {0: "good"}
    assert len(world.state.history(KEY)) == KEPT_VERSIONS + 1
    world.apply(commands.UntagVersion(KEY, "good"))
    assert [each.version for each in world.state.history(KEY)] == [8, 7, 6, 5, 4, 3]


def test_no_later_version_inherits_a_tag(world):
    tag(world, "first")
    world.apply(commands.ScaleJob.of(ScaleJobRequest("web", group="app", count=1)))
    tag(world, "scaled")
    world.apply(commands.RevertJob.of(RevertJobRequest("web", version=0)))
    tag(world, "reverted")
    world.stop_job()
    assert tagged(world) == {0: "first", 1: "scaled", 2: "reverted"}
    assert world.job().version == 3


def test_a_tag_makes_no_version_and_wakes_readers_of_the_history(world):
    release(world)
    world.settle()
    before = world.job()
    written = tag(world, "old", version=0)
    assert (written.job_version, written.eval_ids) == (0, ())
    assert (world.job().revision, world.job().tag) == (before.revision, None)
    assert world.job().modify_index == written.index


def test_a_name_is_on_one_version_and_a_version_has_one_name(world):
    tag(world, "good")
    assert not tag(world, "good").warnings
    release(world)
    with pytest.raises(ConflictError, match=r'version 0 .* already has the tag "good"'):
        tag(world, "good")
    assert 'had the tag "good"' in tag(world, "better", version=0).warnings[0]
    with pytest.raises(NotFoundError, match="no version 7; it has 1, 0"):
        tag(world, "x", version=7)
    with pytest.raises(NotFoundError, match='no tag "good"'):
        world.apply(commands.UntagVersion(KEY, "good"))
    assert tagged(world) == {0: "better"}


def test_tags_have_a_limit(world, monkeypatch):
    monkeypatch.setattr(tags, "MAX_TAGS", 1)
    tag(world, "a")
    tag(world, "b")
    release(world)
    with pytest.raises(ConflictError, match="at most 1 tags"):
        tag(world, "c")


def test_a_stopped_job_with_a_tag_is_not_collected(world):
    tag(world, "good")
    world.stop_job()
    world.settle()
    world.apply(commands.Collect("jobs", (KEY,), world.now))
    assert tagged(world) == {0: "good"}
    world.apply(commands.UntagVersion(KEY, "good"))
    world.apply(commands.Collect("jobs", (KEY,), world.now))
    assert KEY not in world.state.jobs


def test_a_purge_takes_the_tags(world):
    tag(world, "good")
    world.stop_job(purge=True)
    assert not world.state.versions


def test_only_tasks_that_the_job_has_preserve_their_resources(world):
    def job(cpu, *names, count=0):
        tasks = tuple(make_task(name, cpu=cpu, memory_mb=cpu) for name in names)
        return make_job(group=replace(make_group(count=count), tasks=tasks))

    world.submit(job(50, "main"))
    world.submit(job(70, "main", "new", count=3), preserve_resources=True, preserve_counts=True)
    (group,) = world.job().job.groups
    assert group.count == 0
    assert [(t.resources.cpu, t.resources.memory_mb) for t in group.tasks] == [(50, 50), (70, 70)]
