"""The jobs that one quota has refused, as arrays, so that a long queue is searched at once."""

from collections.abc import Sequence

import numpy as np

from steppe_fsm.store.quotas import Charge
from steppe_model.base import JobKey
from steppe_scheduler.admission.lines import Entry
from steppe_scheduler.admission.order import Place
from steppe_scheduler.feasibility.columns import Ints, Mask, resized

_IN_USE, _NAMESPACE, _PLACE = 0, 1, slice(2, 2 + len(Place._fields))
_NEED = slice(_PLACE.stop, None)
_MOST = 1 << 62  # more than any limit


class Refusals:
    """A job's need is a lower bound. It is nothing until a closer look has found it held."""

    def __init__(self, limits: int) -> None:
        self.rows: dict[JobKey, int] = {}
        self.held: set[JobKey] = set()  # no group of theirs has had room since that look
        self._keys: list[JobKey] = []
        self._unused: list[int] = []
        self._namespaces: dict[str, int] = {}
        self._table: Ints = np.zeros((0, _PLACE.stop + limits), np.int64)

    def add(self, key: JobKey) -> None:
        """Forgets whatever was known of it."""
        if key not in self.rows:
            row = self.rows[key] = self._unused.pop() if self._unused else len(self._keys)
            self._keys[row : row + 1] = [key]
            if row == len(self._table):
                self._table = resized(self._table, 2 * row + 16)
        self._table[self.rows[key]] = 0
        self._table[self.rows[key], _IN_USE] = 1
        self.held.discard(key)

    def hold(self, entry: Entry, needs: Sequence[Charge]) -> None:
        """The quota has room for none of the job's groups, which have these needs."""
        self.add(entry.key)
        # What a job frees by replacing its own allocations may change unnoticed.
        most = 0 if any(each.replacing for each in entry.waiting) else _MOST
        least = (min(*each, most) for each in zip(*needs, strict=True))
        self._table[self.rows[entry.key]] = 1, self._code(entry.key[0]), *entry.place, *least
        self.held.add(entry.key)

    def remove(self, key: JobKey) -> None:
        self._unused.append(row := self.rows.pop(key))
        self._table[row] = 0
        self.held.discard(key)

    def forget_needs(self) -> None:
        self._table[:, _NEED] = 0

    def hopeful(self, room: Sequence[int], head: tuple[Entry, Charge] | None) -> Ints:
        """The rows that may fit, beside the head if it binds them. The first in order is last."""
        table, left = self._table, np.array(room, np.int64)
        needs = table[:, _NEED]
        fits = (table[:, _IN_USE] > 0) & (needs <= left).all(axis=1)
        if head:
            fits &= ~self._behind(head[0]) | (needs <= np.maximum(left - head[1], 0)).all(axis=1)
        rows = np.flatnonzero(fits)
        return rows[np.lexsort(table[rows, _PLACE].T[::-1])][::-1]

    def key_of(self, row: int) -> JobKey:
        """That of the last job to have the row."""
        return self._keys[row]

    def _behind(self, head: Entry) -> Mask:
        """`QuotaHead.binds`, for all rows at once."""
        is_batch, negative_priority, due, serial = self._table[:, _PLACE].T
        place = head.place
        is_later = (due > place.due) | ((due == place.due) & (serial > place.serial))
        is_later |= self._table[:, _NAMESPACE] != self._code(head.key[0])
        is_lower = negative_priority > place.negative_priority
        follows = is_lower | ((negative_priority == place.negative_priority) & is_later)
        behind: Mask = (is_batch > 0) & (follows | (not place.is_batch))
        return behind

    def _code(self, namespace: str) -> int:
        return self._namespaces.setdefault(namespace, len(self._namespaces))
