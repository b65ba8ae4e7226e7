"""Work that grows with a job, written so that it can pause between slices."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Steps = Generator[int, None, Answer]  # yields the work done since it last did, in a budget's units

PART = 2000


def parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + PART] for start in range(0, len(items), PART))


def advance(steps: Steps[None], work: int) -> bool:
    """Run on for about so much work. Returns whether the steps have come to their end."""
    for done in steps:
        work -= done
        if work <= 0:
            return False
    return True


def finish(steps: Steps[Answer], work: int) -> tuple[Answer] | None:
    """Run on for about so much work. Returns their answer, if they have come to it."""
    try:
        while work > 0:
            work -= next(steps)
    except StopIteration as end:
        return (end.value,)
    return None


def select(items: Sequence[Item], test: Callable[[Item], object]) -> Steps[list[Item]]:
    passed: list[Item] = []
    for part in parts(items):
        passed += filter(test, part)
        yield len(part)
    return passed


def to_front(items: Sequence[Item], test: Callable[[Item], object]) -> Steps[list[Item]]:
    """Those that pass, then the rest, each in the order they came in."""
    front: list[Item] = []
    back: list[Item] = []
    for part in parts(items):
        for each in part:
            if test(each):
                front.append(each)
            else:
                back.append(each)
        yield len(part)
    return front + back


def for_each(items: Sequence[Item], visit: Callable[[Item], object], cost: int) -> Steps[None]:
    for part in parts(items):
        for each in part:
            visit(each)
        yield cost * len(part)
