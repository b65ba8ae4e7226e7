"""What the scheduler records about its decisions."""

from typing import Annotated

from steppe_model.base import Record
from steppe_model.levels import Since


class Score(Record, frozen=True):
    """Why a node won. `final` is the mean of the terms that apply."""

    final: float = 0.0
    fit: float = 0.0
    same_group: float = 0.0
    reschedule: float = 0.0
    affinity: float = 0.0
    spread: float = 0.0
    other_terms: Annotated[dict[str, float], Since(2)] = {}  # those with no field, by name

    def __hash__(self) -> int:
        return hash((self.final, self.fit))  # a map has no hash

    @property
    def terms(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in SCORE_FIELDS} | self.other_terms


SCORE_FIELDS = "fit", "same_group", "reschedule", "affinity", "spread"


class PlacementMetrics(Record, frozen=True):
    """How many nodes each rule refused. The keys of the maps are Nomad's."""

    nodes_in_pool: int = 0
    nodes_evaluated: int = 0
    nodes_filtered: int = 0
    nodes_exhausted: int = 0
    nodes_available: dict[str, int] = {}  # by datacenter
    class_filtered: dict[str, int] = {}
    constraint_filtered: dict[str, int] = {}
    class_exhausted: dict[str, int] = {}
    dimension_exhausted: dict[str, int] = {}
    unplaced: int = 0  # allocations that wait for these reasons
    # Of a placement, if not by score alone: spread, sticky, system, guarantee or handover.
    chosen_by: str = ""
    # Of a gang, which waits whole: at most so many of its members would have a place.
    members_fitting: Annotated[int, Since(2)] = 0
    quota: Annotated[str, Since(2)] = ""  # the name of the quota that refused it, if one did
    quota_exhausted: Annotated[tuple[str, ...], Since(2)] = ()  # a phrase for each of its limits


class WaitingGroup(Record, frozen=True):
    """A group with allocations that could not be placed."""

    name: str = ""
    job_revision: int = 0  # of the version that they would run
    canary: bool = False
    replacing: bool = False  # some would take the place of a running allocation
    datacenters: tuple[str, ...] = ()  # under balance_datacenters: those that have a share
    starts_first: Annotated[bool, Since(2)] = False  # beside the allocations that they replace


class Blockage(Record, frozen=True):
    """What a blocked evaluation waits for."""

    class_eligibility: dict[str, bool] = {}  # by computed class: whether some group fits it
    escaped: bool = False  # a constraint reads something that classes leave out
    groups: tuple[WaitingGroup, ...] = ()


class GroupWork(Record, frozen=True):
    """What a plan does to one group's allocations."""

    place: int = 0
    stop: int = 0
    migrate: int = 0
    in_place: int = 0
    destructive: int = 0
    canary: int = 0
    preemptions: int = 0
    ignore: int = 0
    rerun: Annotated[int, Since(2)] = 0  # finished batch work that runs again; among `place`
