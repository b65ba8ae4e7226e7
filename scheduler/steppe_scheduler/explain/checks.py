"""Each rule's verdict on every node at once, and in words for any one of them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_scheduler.feasibility.accessors import NODE_ID
from steppe_scheduler.feasibility.columns import Columns, Ints, Mask
from steppe_scheduler.feasibility.rules import Rule
from steppe_scheduler.resources.amounts import DEVICES, DIMENSIONS
from steppe_scheduler.topology.rule import TopologyRule

_UNITS = ("MHz", "MB", "MB", "cores", "devices")


class Check(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def passed(self) -> Mask: ...

    def describe(self, row: int) -> str: ...

    def summarise(self, rows: Ints) -> str:
        """What these nodes, which it refuses, have in common."""


@dataclass
class FactCheck:
    rule: Rule
    columns: Columns

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def passed(self) -> Mask:
        return self.columns.mask(self.rule)

    def describe(self, row: int) -> str:
        return self.rule.describe(self.rule.accessor.of(self.columns.nodes[row]))

    def examples(self, rows: Ints) -> list[int]:
        """One of the rows for each value that they have, the commonest first."""
        codes = self.columns.column(self.rule.accessor).codes[rows]
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        found: list[int] = rows[firsts[np.lexsort((firsts, -counts))]].tolist()
        return found

    def summarise(self, rows: Ints) -> str:
        commonest, *others = self.examples(rows)
        if not others:
            return self.describe(commonest)
        values = "value" if len(others) == 1 else "values"
        return f"{self.describe(commonest)} (and {len(others):,} other {values})"


@dataclass
class LimitCheck:
    """The allocations that a topology rule counts, against what it allows."""

    rule: TopologyRule
    passed: Mask
    held: Ints  # by row: how many are counted for the node's value
    allowed: str
    columns: Columns

    @property
    def name(self) -> str:
        return self.rule.name

    def describe(self, row: int) -> str:
        value = self.rule.target.of(self.columns.nodes[row])
        where = "the node" if self.rule.target == NODE_ID else value or "no value"
        return f"{where} holds {self.rule.holding(self.held.item(row))}, {self.allowed}"

    def summarise(self, rows: Ints) -> str:
        return self.describe(rows[0])


@dataclass
class RoomCheck:
    dimension: int
    wanted: Ints
    free: Ints
    evictable: Ints
    redundant: Mask  # where a lack only echoes what another check refuses

    @property
    def name(self) -> str:
        return DIMENSIONS[self.dimension]

    @property
    def passed(self) -> Mask:
        return (self.shortfall <= 0) | self.redundant

    @property
    def shortfall(self) -> Ints:
        return self.wanted - self.free - self.evictable

    def describe(self, row: int) -> str:
        text = f"{self._amount(max(self.free[row], 0))} free"
        if self.evictable[row]:
            text += f" and {self._number(self.evictable[row])} by preemption"
        text += f", wanted {self._number(self.wanted[row])}"
        short = self.wanted[row] - self.free[row] - self.evictable[row]
        return f"short by {self._amount(short)}: {text}" if short > 0 else text

    def _number(self, amount: int) -> str:
        return f"{amount / WHOLE_DEVICE:g}" if self.dimension == DEVICES else str(amount)

    def _amount(self, amount: int) -> str:
        number, unit = self._number(amount), _UNITS[self.dimension]
        return f"{number} {unit.removesuffix('s') if number == '1' else unit}"

    def summarise(self, rows: Ints) -> str:
        return "at best " + self.describe(rows[self.shortfall[rows].argmin()])


@dataclass
class SingleCheck:
    """A verdict that reads the same for every node that it refuses."""

    name: str
    passed: Mask
    refusal: str
    approval: str

    def describe(self, row: int) -> str:
        return self.approval if self.passed[row] else self.refusal

    def summarise(self, rows: Ints) -> str:
        return self.refusal
