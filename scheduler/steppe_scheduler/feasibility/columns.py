"""The nodes as NumPy columns: a row for each node, a code for each distinct value."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from steppe_fsm.store.state import State
from steppe_model.state.node import Node
from steppe_scheduler.feasibility.accessors import Accessor, ValueSet
from steppe_scheduler.feasibility.rules import Rule

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Key = TypeVar("Key")
Value = TypeVar("Value")

CACHED_COLUMNS = 256
CACHED_RULES = 64  # for each column
CACHED_RESULTS = 1024
SPARE_VALUES = 64


def cached(cache: dict[Key, Value], key: Key, make: Callable[[], Value], limit: int) -> Value:
    """Look up or make, forgetting the least recently used beyond the limit."""
    try:
        value = cache.pop(key)
    except KeyError:
        value = make()
        if len(cache) >= limit:
            del cache[next(iter(cache))]
    cache[key] = value
    return value


def resized(array: Ints, rows: int) -> Ints:
    if len(array) == rows:
        return array
    fresh = np.zeros((rows, *array.shape[1:]), array.dtype)
    fresh[: len(array)] = array[:rows]
    return fresh


class Column:
    """One reading of every node."""

    def __init__(self, accessor: Accessor, rows: int) -> None:
        self._accessor = accessor
        self.stale = set(range(rows))
        self.codes: Ints = np.zeros(rows, np.int64)
        self.values: list[Any] = []
        self._code_of: dict[Hashable, int] = {}
        self._verdicts: dict[Rule, list[bool]] = {}

    def catch_up(self, nodes: list[Node]) -> None:
        self.codes = resized(self.codes, len(nodes))
        if not self.stale:
            return
        if len(self.values) > 2 * len(nodes) + SPARE_VALUES:  # most are no node's any more
            self._code_of, self._verdicts, self.stale = {}, {}, set(range(len(nodes)))
        rows = sorted(row for row in self.stale if row < len(nodes))
        code_of, read = self._code_of, self._accessor.of
        self.codes[rows] = [code_of.setdefault(read(nodes[row]), len(code_of)) for row in rows]
        self.values = list(code_of)
        self.stale.clear()

    def mask(self, rule: Rule) -> Mask:
        """The rule is asked once about each value, ever."""
        verdicts = cached(self._verdicts, rule, list, CACHED_RULES)
        verdicts.extend([rule.accepts(value) for value in self.values[len(verdicts) :]])
        return np.array(verdicts, bool)[self.codes]

    def tally(self, chosen: Mask | Ints) -> dict[Any, int]:
        """How many of the chosen nodes have each value, which must be text."""
        counts = np.bincount(self.codes[chosen]).tolist()
        return dict(sorted(each for each in zip(self.values, counts, strict=False) if each[1]))


class Columns:
    """Rows move when `refresh` drops a node, so only node ids are kept across it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.nodes: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.by_id: Ints = np.zeros(0, np.int64)  # the rows in the order that breaks ties
        self.layout = 0  # rises whenever a row is added, dropped or moved
        self.changed: dict[str, None] = dict.fromkeys(state.nodes)
        self._assumed: dict[str, Node] = {}
        self._ids: list[str] = []
        self._columns: dict[Accessor, Column] = {}
        self._results: dict[Hashable, Any] = {}

    @contextmanager
    def assuming(self, nodes: Iterable[Node]) -> Iterator[None]:
        """Within the block, `refresh` takes these nodes for real."""
        self._assumed = {node.id: node for node in nodes}
        self.changed.update(dict.fromkeys(self._assumed))
        try:
            yield
        finally:
            self.changed.update(dict.fromkeys(self._assumed))
            self._assumed = {}

    def refresh(self, most: int | None = None) -> set[int]:
        """Catch up with the changed nodes, or with `most` of them. Returns the rows that differ."""
        if not self.changed:
            return set()
        rows: set[int] = set()
        order = self.by_id.tolist()
        dropped = False
        for node_id in list(islice(self.changed, most)):
            del self.changed[node_id]
            node = self._assumed.get(node_id) or self.state.nodes.get(node_id)
            row = self.row_of.get(node_id)
            if node and row is None:
                row = self.row_of[node_id] = len(self.nodes)
                self.nodes.append(node)
                self._ids.append(node_id)
                order.append(row)
            elif node and row is not None:
                self.nodes[row] = node
            elif row is not None:
                self._drop(row)
                dropped = True
            if row is not None:
                rows.add(row)
        if dropped or len(order) != len(self.by_id):
            self.layout += 1
            every: Iterable[int] = range(len(self.nodes)) if dropped else order
            self.by_id = np.array(sorted(every, key=self._ids.__getitem__), np.int64)
        self._results.clear()
        for column in self._columns.values():
            column.stale |= rows
        return {row for row in rows if row < len(self.nodes)}

    def _drop(self, row: int) -> None:
        """The last node takes the row."""
        gone = self._ids[row]
        self.nodes[row], self._ids[row] = self.nodes[-1], self._ids[-1]
        self.row_of[self._ids[row]] = row
        del self.nodes[-1], self._ids[-1], self.row_of[gone]

    def column(self, accessor: Accessor) -> Column:
        rows = len(self.nodes)
        column = cached(self._columns, accessor, lambda: Column(accessor, rows), CACHED_COLUMNS)
        column.catch_up(self.nodes)
        return column

    def derived(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """A result that stands until a node changes. Nobody may write to it."""
        result: Value = cached(self._results, key, make, CACHED_RESULTS)
        return result

    def mask(self, rule: Rule) -> Mask:
        return self.derived(rule, lambda: self.column(rule.accessor).mask(rule))

    def numbers(self, accessor: Accessor) -> Ints:
        """By row, for an accessor that reads a whole number."""

        def make() -> Ints:
            column = self.column(accessor)
            return np.array(column.values, np.int64)[column.codes]

        return self.derived(accessor, make)

    def passing(self, rules: Iterable[Rule]) -> Mask:
        mask = np.ones(len(self.nodes), bool)
        for rule in rules:
            mask &= self.mask(rule)
        return mask

    def within(self, values: ValueSet) -> Mask:
        column = self.column(values.target)
        return np.array([values.accepts(each) for each in column.values], bool)[column.codes]

    def per_row(self, by_node: dict[str, int]) -> Ints:
        counts = np.zeros(len(self.nodes) + 1, np.int64)  # the last takes nodes that have gone
        if by_node:
            row_of = self.row_of
            counts[[row_of.get(node_id, -1) for node_id in by_node]] = list(by_node.values())
        return counts[:-1]
