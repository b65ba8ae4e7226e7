"""Decides whether a history of reads and check-and-sets on one register is linearizable."""

import math
from typing import NamedTuple

UNKNOWN = math.inf  # the end of a call that got no answer: it may take effect later, or never


class Call(NamedTuple):
    start: float
    end: float
    seen: object  # what a read returned, or what a check-and-set expected
    written: object = None  # None for a read
    succeeded: bool = True  # False for a check-and-set that was refused

    def fits(self, value):
        return (value == self.seen) == self.succeeded

    def after(self, value):
        return self.written if self.succeeded and self.written is not None else value


def first_impossible_call(history, initial=None):
    """None if some order of the calls explains them all, else the call that no order gets past.

    Walks the starts and ends in time order, keeping every state that the register could be in,
    together with the open calls that have taken effect to reach it.
    """
    events = [(call.start, False, number) for number, call in enumerate(history)]
    events += [(call.end, True, number) for number, call in enumerate(history)]
    states, open_calls = {(initial, frozenset())}, set()
    for moment, is_end, number in sorted(events):
        if moment == UNKNOWN:
            break
        if not is_end:
            open_calls.add(number)
            continue
        reachable = _reachable(states, open_calls, history)
        states = {(value, done - {number}) for value, done in reachable if number in done}
        open_calls.remove(number)
        if not states:
            return history[number]
    return None


def _reachable(states, open_calls, history):
    # A call that changes nothing loses nothing by taking effect as early as it can. Trying each
    # subset of them instead takes for ever when a long outage leaves dozens open.
    inert = {n for n in open_calls if history[n].written is None or not history[n].succeeded}

    def settled(value, done):
        return value, done | {number for number in inert if history[number].fits(value)}

    found = {settled(*state) for state in states}
    unexplored = list(found)
    while unexplored:
        value, done = unexplored.pop()
        for number in open_calls - inert - done:
            call = history[number]
            if (
                call.fits(value)
                and (state := settled(call.after(value), done | {number})) not in found
            ):
                found.add(state)
                unexplored.append(state)
    return found
