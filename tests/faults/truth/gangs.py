"""A gang is placed whole, stops whole, and runs one attempt at a time.

`batch.py` counts a member's success only with those of the other members of its attempt.
"""

from tests.faults.truth.ledger import NEVER
from tests.faults.virtual_loop import fail


def check_entry(ledger, state, changed):
    """A restore takes members up one at a time, and may not find them all."""
    if state.cluster.restore:
        return
    for gang_id in dict.fromkeys(each.gang_id for each in changed if each.gang_id):
        placed = ledger.attempts[gang_id]
        first = placed[0]
        indexes = sorted(each.alloc.index for each in placed if each.entry == first.entry)
        if indexes != list(range(first.group.count)) or len(placed) != len(indexes):
            fail(f"a gang is placed in part: {first} with the indexes {indexes}")
        members = [state.allocs[each.id] for each in placed if each.id in state.allocs]
        live = [each.name for each in members if each.live]
        gone = [each.name for each in members if not (each.live or each.succeeded)]
        if live and gone:
            fail(f"a gang runs in part: {live} go on without {gone}")


def check_start(ledger, runs, run):
    """Physics forces one exemption: a member that the servers have lost sight of may run on."""
    placed = ledger.placed[run.alloc.id]
    if not run.alloc.gang_id or run.task.lifecycle or not _is_in_sight(ledger, placed, run):
        return
    for gang_id, members in ledger.attempts.items():
        if gang_id == run.alloc.gang_id or members[0].place[:2] != placed.place[:2]:
            continue
        for member in members:
            for other in runs[member.id]:
                if other.alive and _is_in_sight(ledger, member, other):
                    fail(f"two attempts run at once: {run} starts beside {other}")


def _is_in_sight(ledger, placed, run):
    return placed.absent_entry == NEVER and placed.id not in ledger.rewound and not run.host.twins
