"""`submit`, and the run that it gives."""

from datetime import timedelta
from functools import partial

import pytest

import steppe
from tests.sdk.helpers import job
from tests.support.waiting import until

SMALL = {"cpu": 10, "memory_mb": 32}


def test_a_sweep_gives_its_failures_and_a_retry_runs_only_those(on_host, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "work.sh").write_text(
        'echo "$NOMAD_ALLOC_INDEX" >> "$SHARED/ran"; echo "n$NOMAD_ALLOC_INDEX" > out.txt\n'
        '[ "$NOMAD_ALLOC_INDEX" != 1 ] || [ -e "$SHARED/mended" ] || exit 4\n'
    )
    settings = {"upload": code, "outputs": "out.txt", "env": {"SHARED": str(tmp_path)}, **SMALL}
    run = on_host.submit(["sh", "work.sh"], count=3, max_running=1, **settings)
    seen = [(each.index, each.reason, each.exit_code) for each in run.as_completed(60)]
    assert seen == [(0, "succeeded", 0), (1, "failed", 4), (2, "succeeded", 0)]
    with pytest.raises(steppe.JobFailedError, match=r"main\[1\] failed \(exit code 4\)") as raised:
        run.results(60)
    assert [(each.index, each.exit_code) for each in raised.value.failures] == [(1, 4)]

    (tmp_path / "mended").touch()
    run.retry()
    assert [each.succeeded for each in run.as_completed(60)] == [True] * 3
    assert [each.index for each in run.results()] == [0, 1, 2]
    assert (tmp_path / "ran").read_text().split() == ["0", "1", "2", "1"]
    on_host.stop(run.job_id, purge=True)
    folders = run.outputs(tmp_path / "out")
    texts = {index: (folder / "out.txt").read_text() for index, folder in folders.items()}
    assert texts == {0: "n0\n", 1: "n1\n", 2: "n2\n"}


def test_an_index_is_given_while_others_run_and_a_stop_is_no_success(client):
    script = '[ "$NOMAD_ALLOC_INDEX" = 0 ] && exit 2; exec sleep 600'
    run = client.submit(["sh", "-c", script], count=2, retries=1, **SMALL)
    later = client.submit(["true"], after=run.job_id, **SMALL)
    ended = run.as_completed(60)
    first = next(ended)
    assert (first.index, first.exit_code) == (0, 2)
    assert client.get_allocation(first.alloc_id).previous_id  # its last attempt, not its first
    with pytest.raises(TimeoutError):
        run.results(timedelta(milliseconds=50))
    run.stop()
    assert next(ended).reason == "stopped"
    with pytest.raises(steppe.JobFailedError, match="was stopped"):
        next(ended)
    with pytest.raises(steppe.JobFailedError, match="was skipped"):
        list(later.as_completed(60))


async def test_the_asyncio_client_submits_too(address):
    async with steppe.AsyncClient(address) as client:
        run = await client.submit(["echo", "${NOMAD_JOB_ID}"], name="hello", **SMALL)
        (result,) = [each async for each in run.as_completed(60)]
        assert run.job_id.startswith("hello-") and await run.results() == [result]
        assert [data async for data in client.logs(result.alloc_id)] == [b"${NOMAD_JOB_ID}\n"]
        late = await client.submit(["sleep", "600"], time_limit=timedelta(seconds=0.2), **SMALL)
        with pytest.raises(steppe.JobFailedError) as raised:
            await late.results(60)
        assert [each.reason for each in raised.value.failures] == ["timeout"]


def test_the_error_of_wait_carries_the_failures_too(client):
    once = {
        "restart": steppe.RestartPolicy(attempts=0),
        "reschedule": steppe.ReschedulePolicy(unlimited=False),
    }
    client.run(job("carried", "exit $NOMAD_ALLOC_INDEX", count=2, **once))
    with pytest.raises(steppe.JobFailedError) as raised:
        client.wait("carried", timeout=60)
    assert [str(each) for each in raised.value.failures] == ["g[1] failed (exit code 1)"]


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("echo hello", {}, "list of words"),
        (["echo", 1], {}, "not built as its types say"),
        (["true"], {"time_limit": 3600}, "counts nanoseconds"),
        (["true"], {"upload": "/no/such/folder"}, "cannot upload"),
    ],
)
def test_a_mistake_is_refused(client, command, settings, message):
    with pytest.raises(steppe.InvalidError, match=message):
        client.submit(command, **settings)


def test_a_gangs_results_are_those_of_its_last_attempt(on_host, tmp_path):
    script = (
        'case "$NOMAD_GANG_ATTEMPT $RANK" in "1 1")\n'
        '  until [ -e "$SHARED/go" ]; do sleep 0.05; done; exit 3;;\n'
        "esac"
    )
    settings = {"gang": True, "retries": 1, "env": {"SHARED": str(tmp_path)}, **SMALL}
    run = on_host.submit(["sh", "-c", script], count=2, **settings)
    listed = partial(on_host.list_allocations, job_id=run.job_id)
    until(lambda: any(each.succeeded for each in listed()), "rank 0's end")
    with pytest.raises(TimeoutError):
        next(run.as_completed(0.1))
    (tmp_path / "go").touch()
    results = list(run.as_completed(60))
    assert sorted((each.index, each.succeeded) for each in results) == [(0, True), (1, True)]
    assert {on_host.get_allocation(each.alloc_id).gang_attempt for each in results} == {2}
