"""What may run on one machine at one time, and in which order an allocation's tasks go."""

import collections

from tests.faults.nodes.driver import NOTICE_S
from tests.faults.virtual_loop import fail, now
from tests.support.invariants import check_devices


def hook(task):
    return task.lifecycle.hook if task.lifecycle else "main"


def is_sidecar(task):
    return bool(task.lifecycle and task.lifecycle.sidecar)


def check_room(ledger, run):
    """Whatever has a process counts, however long ago it was told to stop."""
    host = run.host
    grants = {each.alloc.id: each.alloc.grant for each in (*host.runs(), run)}
    # A node that shrinks under its load stops nothing.
    latest = max(ledger.placed[each].time for each in grants)
    sizes = [capacity for since, capacity in host.capacities if since > latest]
    sizes += [capacity for since, capacity in host.capacities if since <= latest][-1:]
    for name in ("cpu", "memory_mb"):
        used = sum(getattr(grant, name) for grant in grants.values())
        if used > max(getattr(size, name) for size in sizes or [host.facts.capacity]):
            fail(f"a node runs more than it holds: {used} of {name} with {run}")
    holders = collections.Counter()
    for grant in grants.values():
        held = {f"port {port.value}" for port in grant.ports}
        for task in grant.tasks.values():
            held |= {f"core {core}" for core in task.cores}
        holders.update(held)
    if shared := sorted(name for name, count in holders.items() if count > 1):
        fail(f"a node runs more than it holds: {shared[0]} is used twice with {run}")
    tasks = [task for grant in grants.values() for task in grant.tasks.values()]
    try:
        check_devices(host.facts, [device for task in tasks for device in task.devices])
    except AssertionError as error:
        fail(f"a node runs more than it holds: {error} with {run}")


def check_generations(ledger, run):
    placed = ledger.placed[run.alloc.id]
    for other in run.host.runs():
        rival = ledger.placed[other.alloc.id]
        if rival is placed and other.task.name == run.task.name:
            fail(f"a task runs twice: {run}")
        older, newer = sorted((placed, rival), key=lambda each: each.entry)
        is_replaced = older.place == newer.place and older.unwanted_entry <= newer.entry
        # A restore may have taken back the stop of the one that a canary or a move runs beside.
        is_beside = newer.alloc.canary or newer.alloc.awaits_handover
        if rival is not placed and is_replaced and not (is_beside and older.id in ledger.rewound):
            fail(f"two generations run at once: {run} starts beside {other}")


def check_start_order(run, earlier):
    """When the start is asked for, since no agent can foresee an exit during a slow start."""

    def runs_of(task):
        return [each for each in earlier if each.task.name == task.name]

    def is_up(each):
        # The news of an exit is on its way, and follows that of the start.
        just_ended = each.exit and now() - max(each.ended_at, each.seen_at or 0) <= NOTICE_S
        return each.host is run.host and (each.alive or just_ended)

    for task in run.group.tasks:
        match hook(run.task), hook(task):
            case "main", "prestart" if is_sidecar(task):
                is_in_order = any(map(is_up, runs_of(task)))
            case "main", "prestart":
                is_in_order = any(each.succeeded for each in runs_of(task))
            case "poststart", "main":
                is_in_order = bool(runs_of(task))
            case "poststop", "poststop":
                is_in_order = True
            case "poststop", _:
                is_in_order = not any(each.alive and is_up(each) for each in runs_of(task))
            case _, "poststop":
                is_in_order = not any(each.host is run.host for each in runs_of(task))
            case _:
                is_in_order = True
        if not is_in_order:
            fail(f"lifecycle order is broken: {run} starts out of turn with {task.name}")


def check_stop_order(run):
    """The leader goes first, and sidecars last."""

    def turn(task):
        return 0 if task.leader else 2 if is_sidecar(task) else 1

    for other in run.host.runs():
        is_sibling = other.alloc.id == run.alloc.id and hook(other.task) != "poststop"
        if is_sibling and other.seen_at is not None and turn(other.task) < turn(run.task):
            fail(f"lifecycle order is broken: {run} is stopped before {other.task.name}")
