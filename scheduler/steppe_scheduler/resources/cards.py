"""What is free on each GPU, for one node and for all of them."""

from collections.abc import Callable

import numpy as np

from steppe_fsm.store.usage import Usage
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.node import GPU, NodeFacts
from steppe_scheduler.feasibility.columns import Ints, resized

# How many cards are wholly free, then the thousandths left on each shared card, the most first.
# In a table, each node has a row of these, filled up with zeroes.
FreeCards = tuple[int, ...]


def free_cards(facts: NodeFacts, usage: Usage) -> FreeCards:
    groups = (group for group in facts.devices if group.type == GPU)
    taken = [usage.devices.get(each, 0) for group in groups for each in group.ids]
    left = [WHOLE_DEVICE - each for each in sorted(taken) if 0 < each < WHOLE_DEVICE]
    return taken.count(0), *left


def with_rows(table: Ints, rows: dict[int, FreeCards]) -> Ints:
    """Changes the table in place, unless it has to grow wider."""
    for row, cards in rows.items():
        if len(cards) > table.shape[1]:
            table = np.pad(table, ((0, 0), (0, len(cards) - table.shape[1])))
        table[row, : len(cards)] = cards
        table[row, len(cards) :] = 0
    return table


def after_taking(table: Ints, thousandths: Ints) -> Ints:
    """Each node serves whole cards, or a share from its fullest card that has room.

    A node that cannot is left with a negative number of whole cards.
    """
    whole, parts = table[:, 0], table[:, 1:].copy()
    fitting = np.where(parts >= thousandths[:, None], parts, WHOLE_DEVICE)
    rows, fullest = np.arange(len(table)), fitting.argmin(axis=1)
    room = fitting[rows, fullest]
    is_shared = room < WHOLE_DEVICE
    parts[rows[is_shared], fullest[is_shared]] = 0
    opened = np.where(is_shared, 0, -(-thousandths // WHOLE_DEVICE))
    return np.column_stack((whole - opened, parts, np.maximum(room - thousandths, 0)))


class CardTable:
    """The free cards of every node, read again only for the nodes that have changed."""

    def __init__(self) -> None:
        self.stale: set[int] = set()
        self._table: Ints = np.zeros((0, 2), np.int64)

    def read(self, gpus: Ints, cards_of: Callable[[int], FreeCards]) -> Ints:
        """`gpus` is each node's number of GPUs. The result is not to be changed."""
        rows = [row for row in self.stale if row < len(gpus)]
        self.stale.clear()
        self._table = resized(self._table, len(gpus))
        self._table[rows] = 0
        self._table = with_rows(self._table, {row: cards_of(row) for row in rows if gpus[row]})
        return self._table
