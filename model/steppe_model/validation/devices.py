"""A task's requests for devices."""

from collections import Counter

from steppe_model.errors import quoted
from steppe_model.spec.job import Job
from steppe_model.spec.task import DeviceRequest
from steppe_model.state.node import MAX_UNITS
from steppe_model.validation.limits import MIN_FRACTION
from steppe_model.validation.place import Place
from steppe_model.validation.rules import check_rules


def check_devices(job: Job, requests: tuple[DeviceRequest, ...], at: Place) -> None:
    types = Counter(request.type for request in requests)
    for request, place in at.each("devices", requests):
        if not all(request.name.split("/", 2)):
            (place / "name").wrong("name a device as type, vendor/type or vendor/type/model")
        place.between("count", request.count, 1, MAX_UNITS)
        check_rules(job, request.constraints, request.affinities, place, level="device")
        if request.is_share:
            _check_share(request, place)
            if types[request.type] > 1:  # it is told one fraction for each type
                place.wrong(f"a task with a share of a {quoted(request.type)} can have no other")


def _check_share(request: DeviceRequest, at: Place) -> None:
    if request.count > 1:
        (at / "count").wrong("a share is of one device; remove count, or fraction and memory")
    if request.memory_mb is not None:
        at.between("memory_mb", request.memory_mb, 1, label="memory")
        if request.fraction is not None:
            (at / "fraction").wrong("set fraction or memory, not both")
    elif request.fraction is not None and not MIN_FRACTION <= request.fraction <= 1:
        (at / "fraction").wrong(
            f"fraction must be from {MIN_FRACTION} to 1, not {request.fraction:g}"
        )
