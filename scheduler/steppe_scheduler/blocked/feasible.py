"""Which nodes each distinct set of constraints may use, as a matrix of bits."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from steppe_scheduler.admission.waiting import Feasibility
from steppe_scheduler.feasibility.columns import Columns, Ints, Mask

Value = TypeVar("Value", bound=Hashable)


class Codes(Generic[Value]):
    """Small numbers for the values in use. Equal values share one."""

    def __init__(self) -> None:
        self._codes: dict[Value, int] = {}
        self._users: list[int] = []
        self.values: dict[int, Value] = {}
        self._unused: list[int] = []

    def acquire(self, value: Value) -> int:
        code = self._codes.get(value)
        if code is None:
            if not self._unused:
                self._unused.append(len(self._users))
                self._users.append(0)
            code = self._codes[value] = self._unused.pop()
            self.values[code] = value
        self._users[code] += 1
        return code

    def release(self, code: int) -> None:
        self._users[code] -= 1
        if not self._users[code]:
            del self._codes[self.values.pop(code)]
            self._unused.append(code)

    def code_of(self, value: Value) -> int:
        """-1 for one that is not in use."""
        return self._codes.get(value, -1)

    def is_shared(self, code: int) -> bool:
        return self._users[code] > 1


class FeasibleNodes:
    """A clear bit is certain. A set one is not, since all are set for a node that has changed."""

    def __init__(self) -> None:
        self.codes: Codes[Feasibility] = Codes()
        self._bits = np.zeros((0, 0), np.uint8)  # by code, then by row of the node

    def acquire(self, feasibility: Feasibility, columns: Columns) -> int:
        code = self.codes.acquire(feasibility)
        if not self.codes.is_shared(code):
            self._grow(code + 1, len(columns.nodes))
            self.settle(code, feasibility.mask(columns))
        return code

    def settle(self, code: int, mask: Mask) -> None:
        packed = np.packbits(mask, bitorder="little")
        self._bits[code, : len(packed)] = packed

    def rule_out(self, code: int, node: int) -> None:
        self._bits[code, node >> 3] &= 0xFF ^ (1 << (node & 7))

    def forget(self, changed: Mask) -> None:
        self._grow(0, len(changed))
        packed = np.packbits(changed, bitorder="little")
        places = np.flatnonzero(packed)
        self._bits[:, places] |= packed[places]

    def possible(self, codes: Ints, nodes: Ints) -> Mask:
        """A row for each code and a column for each node."""
        bits = self._bits[codes[:, None], nodes >> 3] & (1 << (nodes & 7)).astype(np.uint8)
        possible: Mask = bits != 0
        return possible

    def _grow(self, codes: int, nodes: int) -> None:
        height, width = self._bits.shape
        taller = codes if codes > height else 0
        wider = nodes // 32 + nodes // 8 + 1 - width if nodes > 8 * width else 0
        if taller or wider:
            self._bits = np.pad(self._bits, ((0, taller), (0, wider)))
