"""From a group's recent loads to the count that it should have: up quickly, down slowly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from steppe_model.base import SECOND, Duration, Timestamp
from steppe_model.spec.job import Scaling
from steppe_scheduler.autoscaling.load import Load

TOLERANCE = 0.1  # of the target; use within it changes nothing
MAX_RISE_WINDOW = 15 * SECOND
FALL_COOLDOWNS = 5  # the load must have been low for so many
SMALLEST_STEP_UP = 4  # that is always allowed; otherwise a step at most doubles the count

AT_MAX = "Not scaling up: use is above the target, but the count is at max"
UNPLACED = "Not scaling up: use is above the target, but earlier instances still wait for room"
UNKNOWN = "Not scaling: some instances are not running, not passing their checks or not measured"


@dataclass(frozen=True)
class Advice:
    count: int  # as it is, if `message` says what prevents a step
    message: str


def fall_window(scaling: Scaling) -> Duration:
    """No load from before it matters, but for the last."""
    return FALL_COOLDOWNS * scaling.cooldown


def advise(scaling: Scaling, count: int, loads: Sequence[Load]) -> Advice | None:
    """`loads` are those since the count last changed, oldest first, and the last is fresh."""
    now = loads[-1].time
    recent = _covering(loads, now - min(scaling.cooldown, MAX_RISE_WINDOW))
    if recent and (advice := _rise(scaling, count, recent)):
        return advice
    longer = _covering(loads, now - fall_window(scaling))
    return _fall(scaling, count, longer) if longer else None


def _covering(loads: Sequence[Load], since: Timestamp) -> Sequence[Load]:
    """Those from that time on, with the last before it. None unless they reach back so far."""
    earlier = sum(each.time <= since for each in loads)
    return loads[earlier - 1 :] if earlier else ()


def _rise(scaling: Scaling, count: int, loads: Sequence[Load]) -> Advice | None:
    mean = loads[-1]._replace(
        cpu=fmean(each.cpu for each in loads), memory=fmean(each.memory for each in loads)
    )
    # A spike that is over, or one in a single reading, is no reason to grow.
    need_of = partial(_needed, scaling)
    second_highest = sorted(loads, key=need_of)[-2]
    lasting = min(loads[-1], second_highest, key=need_of)
    placed = loads[-1].placed
    # The mean says whether to grow, but not how far: it includes the time before the rise.
    if not placed or min(need_of(mean), need_of(lasting)) <= placed * (1 + TOLERANCE):
        return None
    if placed < count:
        return Advice(count, UNPLACED)
    if count >= scaling.max:
        return Advice(count, AT_MAX)
    most = count + max(count, SMALLEST_STEP_UP)
    more = scaling.clamp(min(math.ceil(need_of(lasting)), most))
    return Advice(more, _use(scaling, lasting, "is"))


def _fall(scaling: Scaling, count: int, loads: Sequence[Load]) -> Advice | None:
    if not any(each.is_complete for each in loads):
        return Advice(count, UNKNOWN)
    if not all(each.is_complete for each in loads):
        return None
    if any(_needed(scaling, each) >= each.placed * (1 - TOLERANCE) for each in loads):
        return None
    peak = max(loads, key=lambda each: _needed(scaling, each))
    least = min(count // 2, loads[-1].placed)
    fewer = scaling.clamp(max(math.ceil(_needed(scaling, peak)), least))
    return Advice(fewer, _use(scaling, peak, "has stayed at or below")) if fewer < count else None


def _by_resource(scaling: Scaling, load: Load) -> list[tuple[float, str, int]]:
    """For each target: how many instances would meet it, its name, and its percentage."""
    targets = (load.cpu, "CPU", scaling.target_cpu), (load.memory, "Memory", scaling.target_memory)
    return [(100 * used / target, name, target) for used, name, target in targets if target]


def _needed(scaling: Scaling, load: Load) -> float:
    return max(_by_resource(scaling, load))[0]


def _use(scaling: Scaling, load: Load, verb: str) -> str:
    needed, name, target = max(_by_resource(scaling, load))
    percent = needed * target / max(load.placed, 1)
    return f"{name} use {verb} {percent:.0f}% of what is reserved; the target is {target}%"
