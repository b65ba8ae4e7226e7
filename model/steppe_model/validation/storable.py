"""Whether a job survives being stored and sent, whatever it means."""

import math
from collections.abc import Iterable

import msgspec

from steppe_model.spec.defaults import MAX_CONFIG_DEPTH
from steppe_model.spec.job import Job
from steppe_model.validation.limits import MAX_JOB_BYTES
from steppe_model.validation.place import Place

_INT64 = range(-(2**63), 2**63)
_EXACT_BELOW = 2**53  # a driver's settings travel as a protobuf Struct, which has only doubles
_INEXACT = "the number is too large to keep exactly; write it in quotes"
_decode = msgspec.msgpack.Decoder(Job).decode


def check_storable(job: Job, top: Place) -> None:
    """Later checks bound each integer field, and may rely on every field's type."""
    try:
        stored = msgspec.msgpack.encode(job)
        if len(stored) > MAX_JOB_BYTES:
            top.wrong(f"the job takes {len(stored):,} bytes; the limit is {MAX_JOB_BYTES:,}")
            return
        _decode(stored)
    except (OverflowError, UnicodeError, TypeError, RecursionError):
        _check_value(job, top, 2 * MAX_CONFIG_DEPTH)
    except msgspec.ValidationError as error:
        top.wrong(f"a field has the wrong type: {error}")
    else:
        for group, at_group in top.each("groups", job.groups):
            if group.scaling:
                check_free_form(group.scaling.policy, at_group / "scaling" / "policy")
            for task, at_task in at_group.each("tasks", group.tasks):
                check_free_form(task.config, at_task / "config")


def check_free_form(value: object, at: Place) -> None:
    _check_value(value, at, MAX_CONFIG_DEPTH, exact=True)


def _check_value(value: object, at: Place, depth: int, exact: bool = False) -> None:
    if isinstance(value, str):
        if not value.isascii() and any("\ud800" <= each <= "\udfff" for each in value):
            at.wrong("the text is not valid Unicode")
    elif isinstance(value, int):
        if int(value) not in _INT64:
            at.wrong("the number does not fit 64 bits")
        elif exact and abs(value) >= _EXACT_BELOW:
            at.wrong(_INEXACT)
    elif isinstance(value, float):
        if not math.isfinite(value):
            at.wrong("the number is not finite")
        elif exact and abs(value) >= _EXACT_BELOW:
            at.wrong(_INEXACT)
    elif value is not None and not depth:
        at.wrong(f"values may nest at most {MAX_CONFIG_DEPTH} deep")
    elif value is not None:
        for step, part in _parts(value, at):
            _check_value(part, at / step, depth - 1, exact)


def _parts(value: object, at: Place) -> Iterable[tuple[str | int, object]]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value).items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        for key in value:
            _check_value(key, at, 0)
        return value.items()
    at.wrong(f"a job cannot hold this {type(value).__name__}")
    return ()
