"""The queue through a real server: who learns what, pages, and what explain and plan add."""

import pytest
from msgspec.structs import replace

from steppe_model.api import jobs, queue
from steppe_model.api.common import Page
from steppe_model.api.explanations import EXPLAIN, ExplainRequest
from steppe_model.api.queue import QueueRequest
from steppe_model.base import HOUR
from steppe_model.errors import DeniedError, InvalidError, NotFoundError
from steppe_wire.queue import read_queue
from tests.support.quotas import AT_LEVEL_2
from tests.support.records import make_group, make_job, make_task
from tests.support.waiting import eventually

READ_TEAM = 'namespace "team" { policy = "write" }'


def batch(secured, id, part=1.0, namespace="default", priority=50, **group):
    (node,) = secured.server.state.nodes.values()
    task = make_task(memory_mb=int(part * node.facts.capacity.memory_mb))
    group = make_group(task=task, max_run_duration=HOUR, **group)
    return make_job(id, "batch", group=group, namespace=namespace, priority=priority)


async def submit(secured, *args, **fields):
    request = jobs.SubmitJobRequest(batch(secured, *args, **fields))
    (eval_id,) = (await secured.root.call(jobs.REGISTER, request)).eval_ids
    await eventually(lambda: secured.server.state.evals[eval_id].ended, "the evaluation")


async def test_a_reader_learns_nothing_of_other_namespaces_but_their_positions(secured):
    await submit(secured, "running")
    await submit(secured, "secret", 0.987, priority=90)
    await submit(secured, "mine", 0.5, "team")
    team = await secured.holder(READ_TEAM)

    whole = await secured.root.call(queue.LIST, QueueRequest("*"))
    assert [each.job_id for each in whole.jobs] == ["secret", "mine"]
    assert (whole.jobs[1].behind_namespace, whole.jobs[1].behind_job_id) == ("default", "secret")
    assert [each.namespace for each in whole.shares] == ["default", "team"]

    page = await team.call(queue.LIST, QueueRequest("*"))
    explained = await team.call(EXPLAIN, ExplainRequest("mine", "team"))
    planned = await team.call(jobs.PLAN, jobs.SubmitJobRequest(batch(secured, "new", 0.6, "team")))
    assert [(each.job_id, each.position) for each in page.jobs] == [("mine", 2)]
    assert (page.length, explained.queued.position, planned.queued.position) == (2, 2, 3)
    assert [each.namespace for each in page.shares] == ["team"] == [explained.share.namespace]
    size = str(whole.jobs[0].groups[0].memory_mb)
    for told in (page.jobs[0], explained.queued, planned.queued):
        assert "a job of another namespace" in told.reason
        assert (told.behind_position, told.behind_namespace, told.behind_job_id) == (1, "", "")
        assert size not in told.reason
    assert "secret" not in repr((page, explained, planned))

    lister = await secured.holder('namespace "team" { capabilities = ["list-jobs"] }')
    for caller, request in [
        (team, QueueRequest()),
        (team, QueueRequest(job_id="secret")),
        (team, QueueRequest(job_id="nothing")),
        (lister, QueueRequest("*")),
        (secured.server.remote, QueueRequest("*")),
    ]:
        with pytest.raises(DeniedError):
            await caller.call(queue.LIST, request)


async def test_pages_join_up_also_when_the_server_no_longer_has_their_order(secured):
    for number in range(6):
        await submit(secured, f"j{number}")
    request = QueueRequest(page=Page(limit=2))
    first = await secured.root.call(queue.LIST, request)
    following = replace(request, page=Page(limit=2, token=first.next_token))
    await submit(secured, "urgent", priority=90)
    kept = await secured.root.call(queue.LIST, following)
    assert [(it.job_id, it.position) for it in kept.jobs] == [("j3", 3), ("j4", 4)]
    assert first.shares
    assert not kept.shares
    afresh = await secured.root.call(queue.LIST, replace(request, page=Page(token="1.4")))
    assert [(it.job_id, it.position) for it in afresh.jobs] == [("j4", 5), ("j5", 6)]
    assert not afresh.next_token


async def test_a_client_reads_past_the_largest_page(secured, monkeypatch):
    monkeypatch.setattr("steppe_server.operations.queue.MAX_QUEUE_PAGE", 2)
    for number in range(6):
        await submit(secured, f"j{number}")
    assert len((await secured.root.call(queue.LIST, QueueRequest(page=Page(limit=9)))).jobs) == 2
    whole = await read_queue(secured.root, QueueRequest())
    assert ([each.position for each in whole.jobs], whole.next_token) == ([1, 2, 3, 4, 5], "")
    some = await read_queue(secured.root, QueueRequest(), limit=3)
    assert [each.position for each in some.jobs] == [1, 2, 3]
    assert some.next_token


async def test_bad_requests_are_refused(secured):
    pages = Page(limit=-1), Page(token="x"), Page(token="1.-1"), Page("a"), Page(reverse=True)
    for request in (*(QueueRequest(page=each) for each in pages), QueueRequest("*", "job")):
        with pytest.raises(InvalidError):
            await secured.root.call(queue.LIST, request)
    with pytest.raises(NotFoundError):
        await secured.root.call(queue.LIST, QueueRequest(job_id="nothing"))


async def test_explain_gives_remedies_only_to_what_can_never_fit(secured):
    await secured.server.add_node(attributes=AT_LEVEL_2)
    await submit(secured, "running", 0.5)
    await submit(secured, "gang", 0.3, count=3, gang=True)
    await submit(secured, "huge", 2)
    gang = await secured.root.call(EXPLAIN, ExplainRequest("gang"))
    (row,) = (await secured.root.call(queue.LIST, QueueRequest(job_id="gang"))).jobs
    assert replace(gang.queued, wait=0) == replace(row, wait=0)
    assert (row.cause, row.reserved, gang.notes) == ("running", True, ())
    assert (gang.groups[0].suggestion, gang.groups[0].members_fitting) == ("", 1)
    huge = await secured.root.call(EXPLAIN, ExplainRequest("huge"))
    assert huge.queued.cause == "cannot_fit"
    assert "Lower the memory" in huge.groups[0].suggestion
    assert (await secured.root.call(EXPLAIN, ExplainRequest("running"))).queued is None
