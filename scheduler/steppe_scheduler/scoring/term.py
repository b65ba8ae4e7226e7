"""A term of a node's score, written once for one node and for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Container, Hashable
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import ArrayLike

from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.columns import Columns, Floats, Ints
from steppe_scheduler.group_spec import GroupSpec

FIT = "fit"  # the name of bin packing
TIE_BREAKER = 2.0**-20  # the weight of what another term outranks


class Candidate(NamedTuple):
    """One node, with a number in each field; or all nodes, with an array by row in each.

    A term may depend on nothing else that differs between nodes: equal candidates share a score.
    """

    free: Any  # by dimension, before the placement
    peers: Any  # how many of the group's allocations it holds
    failed_here: bool  # false for all nodes at once; the few are scored again one by one
    value: Any  # the term's `value_on` it, or its `values`


class ScoreTerm(ABC):
    """Serves one group for one slice."""

    name: ClassVar[str]  # a field of Score, or else a key of `Score.other_terms`
    is_preference: ClassVar[bool] = False  # whether `by_row` is weighed against spread
    is_added: ClassVar[bool] = False  # to the mean of the others, in place of joining it
    outranks: Container[str] = ()  # names that only break ties on a node where it is not 0
    by_row: Floats | None = None  # for a term that reads the nodes' facts

    def __init__(self, spec: GroupSpec, columns: Columns) -> None:
        self.spec = spec

    @classmethod
    def of(cls, spec: GroupSpec, overlay: PlanOverlay, feasible: Ints) -> Self | None:
        """None if it would be 0 on all the feasible rows, and so need cost nothing."""
        return cls(spec, overlay.columns)

    @property
    def reads_nodes(self) -> bool:
        return self.by_row is not None

    def value_on(self, row: int) -> Hashable:
        """With `values` and `reads_nodes`, for a term that reads what placements change."""
        return 0.0 if self.by_row is None else self.by_row.item(row)

    def values(self) -> ArrayLike:
        return 0.0 if self.by_row is None else self.by_row

    @abstractmethod
    def score(self, node: Candidate) -> ArrayLike:
        """From -1 to 1, unless it is added. Where it is 0, it does not count."""
