"""Reading the Standard Workload Format."""

import gzip

import pytest

from steppe_model.base import SECOND
from steppe_model.errors import InvalidError
from steppe_scheduler.simulation.workload import LoggedJob
from steppe_server.offline import swf
from steppe_server.offline.swf import read_swf
from tests.support.swf import line, write_log


def refusal(path):
    with pytest.raises(InvalidError) as caught:
        read_swf(path)
    return str(caught.value).replace(f"{path.parent}/", "")


def test_each_field_is_read_from_its_place(tmp_path):
    log = read_swf(write_log(tmp_path, "1 20 30 40.25 5 6.5 7 8 90 10 0 12 13 14 15 16 17 18"))
    times = {"submitted": 20, "wait": 30, "run_time": 40.25, "limit": 90}
    times = {name: int(seconds * SECOND) for name, seconds in times.items()}
    assert log.jobs == [LoggedJob(**times, processors=8, user=12, group=13)]
    assert (log.processors, log.left_out) == (4, {})


@pytest.mark.parametrize("asked", [-1, 0])
def test_allocated_processors_stand_in_for_an_unknown_request(tmp_path, asked):
    log = read_swf(write_log(tmp_path, line(1, 0, 5, asked, allocated=3)))
    assert log.jobs == [LoggedJob(0, 5 * SECOND, 3)]


@pytest.mark.parametrize("limit", [-1, "-1.00", 0, 2**32 - 1])
def test_an_unknown_or_endless_limit_is_none(tmp_path, limit):
    assert read_swf(write_log(tmp_path, line(1, 0, 5, 1, limit))).jobs[0].limit == 0


def test_every_line_is_a_job_or_is_counted(tmp_path):
    path = write_log(
        tmp_path,
        line(1, 1, -1, 1, status=5),
        line(2, 2, 0, 1, status=5),
        line(3, 3, 9, 1, status=5),  # cancelled while it ran
        line(4, -1, 9, 1),
        line(5, 5, -1, 1),
        line(6, 6, 9, -1),
        line(7, 7, 0, 1),  # shorter than half a second
        line(8, 8, 9, 1, status=0),
        line(8, 9, 9, 1, status=-1),
    )
    log = read_swf(path)
    assert [job.submitted // SECOND for job in log.jobs] == [3, 7, 8, 9]
    assert log.left_out == {
        "cancelled_before_start": 2,
        "no_submit_time": 1,
        "no_run_time": 1,
        "no_processors": 1,
    }


def test_a_suspended_job_counts_once_with_or_without_a_line_for_the_whole(tmp_path):
    parts = [line(1, 5, 10, 2, wait=1, status=2), line(1, -1, 20, 2, wait=2, status=3)]
    job = LoggedJob(5 * SECOND, 30 * SECOND, 2, wait=3 * SECOND)
    log = read_swf(write_log(tmp_path, *parts))
    assert (log.jobs, log.left_out) == ([job], {})
    log = read_swf(write_log(tmp_path, line(1, 5, 30, 2, wait=3), *parts))
    assert (log.jobs, log.left_out) == ([job], {"partial_record": 2})


@pytest.mark.parametrize(
    ("header", "processors"),
    [
        (";MaxProcs:128", 128),
        ("; MaxNodes: 8\n; MaxProcs: 96 (64 32)", 96),
        ("; MaxProcs: 8\n; MaxProcs: 8", 8),
        ("; MaxProcs: -1", None),
        ("; MaxProcs:", None),
        ("; MaxNodes: 8\n; Note: MaxProcs: 9", None),
    ],
)
def test_the_header_gives_the_processors(tmp_path, header, processors):
    assert read_swf(write_log(tmp_path, header=header)).processors == processors


def test_a_file_reads_alike_however_it_was_saved(tmp_path):
    path = write_log(tmp_path, line(1, 0, 5, 1), line(2, 3, 5, 2, 60))
    clean, text = read_swf(path), path.read_bytes()
    assert len(clean.jobs) == 2
    for name, content in [
        ("windows.swf", b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")),
        ("spaced.swf", text.replace(b" ", b"\t  ").replace(b"\n", b" \n\n ").rstrip()),
        ("latin.swf", b"; Acknowledge: \xc5sa\n" + text),
        ("packed.swf.gz", gzip.compress(text)),
    ]:
        (tmp_path / name).write_bytes(content)
        assert read_swf(tmp_path / name) == clean, name


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("1 0 5", "A job has 18 fields"),
        (line(1, 0, 5, 1) + " 7", "This line has 19."),
        (line(1, 0, "nan", 1), 'Field 4 (run time) is "nan", which is not a number.'),
        (line(1, "1,5", 5, 1), 'Field 2 (submit time) is "1,5", which is not a number.'),
        (line(1, 0, 5, 1.5), 'Field 8 (requested processors) is "1.5", which is not a whole'),
        (line(1, "1e12", 5, 1), "more than 100 years"),
        ("; MaxProcs: many", 'MaxProcs is "many"'),
        ("; MaxProcs: 8", "MaxProcs is 8 here, but 4 above."),
        (";" * 10_001, "more than 10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(tmp_path, bad, message):
    said = refusal(write_log(tmp_path, "", line(1, 0, 5, 1), bad))
    assert said.startswith("site.swf:4: ")
    assert message in said


def test_a_file_that_cannot_be_read_whole_is_refused(tmp_path, monkeypatch):
    path, packed = write_log(tmp_path, *[line(1, 0, 5, 1)] * 3), tmp_path / "site.swf.gz"
    assert refusal(packed) == "Cannot read site.swf.gz: No such file or directory."
    for content in (path.read_bytes(), gzip.compress(path.read_bytes())[:-9]):
        packed.write_bytes(content)
        assert refusal(packed) == "site.swf.gz is damaged, or is not a gzip file."
    monkeypatch.setattr(swf, "MAX_LINES", 3)
    assert refusal(path) == "site.swf has more than 3 lines."
