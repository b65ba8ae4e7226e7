"""Reads a log in the Standard Workload Format of the Parallel Workloads Archive."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from steppe_model.base import SECOND, Duration
from steppe_model.errors import InvalidError, quoted
from steppe_scheduler.simulation.replay import MAX_YEARS, YEAR
from steppe_scheduler.simulation.workload import Log, LoggedJob

MAX_LINES = 10_000_000
MAX_LINE = 10_000  # characters

_FIELDS = 18
_PARTIAL = (2, 3, 4)  # statuses of the stretches of a job that was suspended in between
_CANCELLED = 5
_LONGEST = MAX_YEARS * YEAR
_MAX_PROCS = re.compile(r";\s*MaxProcs\s*:\s*([^\s(]*)", re.IGNORECASE)  # partitions may follow
_NUMBER = re.compile(r"[-+]?([0-9]{1,20}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


class _Record(NamedTuple):
    """The fields of a line that a replay uses. None is the format's -1, for unknown."""

    number: int | None
    submitted: Duration | None
    wait: Duration | None
    run_time: Duration | None
    processors: int | None
    limit: Duration | None
    status: int | None
    user: int | None
    group: int | None


def read_swf(path: Path) -> Log:
    log = Log()
    whole: set[int | None] = set()
    parts: dict[int | None, list[_Record]] = {}
    for number, line in _lines(path):
        try:
            if line.startswith(";"):
                _read_comment(line, log)
            elif (record := _record(line.split())).status in _PARTIAL:
                parts.setdefault(record.number, []).append(record)
            else:
                whole.add(record.number)
                _add(record, log)
        except InvalidError as error:
            raise InvalidError(f"{path}:{number}: {error}") from None
    for job_number, stretches in parts.items():
        if job_number in whole or job_number is None:
            log.left_out["partial_record"] += len(stretches)
        else:
            _add(_joined(stretches), log)
    return log


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    open_text = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_text(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if number > MAX_LINES:
                    raise InvalidError(f"{path} has more than {MAX_LINES:,} lines.")
                if len(line.removesuffix("\n")) > MAX_LINE:
                    raise InvalidError(
                        f"{path}:{number}: The line has more than {MAX_LINE:,} characters."
                    )
                if text := line.strip():
                    yield number, text
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidError(f"{path} is damaged, or is not a gzip file.") from None
    except OSError as error:
        raise InvalidError(f"Cannot read {path}: {error.strerror}.") from None


def _read_comment(line: str, log: Log) -> None:
    found = _MAX_PROCS.match(line)
    processors = _count(found[1], "MaxProcs") if found and found[1] else None
    if processors and log.processors not in (None, processors):
        raise InvalidError(f"MaxProcs is {processors} here, but {log.processors} above.")
    log.processors = processors or log.processors


def _record(fields: list[str]) -> _Record:
    if len(fields) != _FIELDS:
        raise InvalidError(
            f"A job has {_FIELDS} fields with spaces between them, and a comment starts with"
            f' ";". This line has {len(fields)}.'
        )
    allocated = _count(fields[4], "Field 5 (allocated processors)")
    limit = _number(fields[8], "Field 9 (requested time)")
    return _Record(
        number=_count(fields[0], "Field 1 (job number)"),
        submitted=_time(fields[1], "Field 2 (submit time)"),
        wait=_time(fields[2], "Field 3 (wait time)"),
        run_time=_time(fields[3], "Field 4 (run time)"),
        processors=_count(fields[7], "Field 8 (requested processors)") or allocated,
        # Sites write "unlimited" as a huge number.
        limit=round(limit * SECOND) if limit and limit * SECOND <= _LONGEST else None,
        status=_count(fields[10], "Field 11 (status)"),
        user=_count(fields[11], "Field 12 (user)"),
        group=_count(fields[12], "Field 13 (group)"),
    )


def _number(text: str, name: str) -> float | None:
    if not _NUMBER.fullmatch(text):
        raise InvalidError(f"{name} is {quoted(text)}, which is not a number.")
    value = float(text)
    return None if value < 0 else value


def _count(text: str, name: str) -> int | None:
    value = _number(text, name)
    if value is not None and not value.is_integer():
        raise InvalidError(f"{name} is {quoted(text)}, which is not a whole number.")
    return None if value is None else int(value)


def _time(text: str, name: str) -> Duration | None:
    seconds = _number(text, name)
    if seconds is None:
        return None
    if seconds * SECOND > _LONGEST:
        raise InvalidError(f"{name} is {text} seconds, which is more than {MAX_YEARS} years.")
    return int(seconds) * SECOND + round(seconds % 1 * 1e6) * (SECOND // 10**6)


def _joined(stretches: list[_Record]) -> _Record:
    """Only the first has the submit time, and each has the wait before it."""

    def total(times: list[Duration | None]) -> Duration | None:
        return None if None in times else sum(filter(None, times))

    return stretches[0]._replace(
        wait=total([each.wait for each in stretches]),
        run_time=total([each.run_time for each in stretches]),
    )


def _add(record: _Record, log: Log) -> None:
    if record.status == _CANCELLED and not record.run_time:
        log.left_out["cancelled_before_start"] += 1
    elif record.submitted is None:
        log.left_out["no_submit_time"] += 1
    elif record.run_time is None:
        log.left_out["no_run_time"] += 1
    elif not record.processors:
        log.left_out["no_processors"] += 1
    else:
        log.jobs.append(
            LoggedJob(
                submitted=record.submitted,
                run_time=record.run_time,
                processors=record.processors,
                limit=record.limit or 0,
                wait=record.wait,
                user=record.user,
                group=record.group,
            )
        )
