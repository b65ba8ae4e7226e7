"""What must be true of the state after every entry."""

from collections import Counter
from typing import Literal, get_args, get_origin

import msgspec

from steppe_fsm.codec import snapshot


def check_indexes(state):
    """The indexes equal a rebuild, and a snapshot gives back every row."""
    rebuilt = snapshot.load(snapshot.capture(state))
    assert rebuilt.tables == state.tables
    assert rebuilt.indexes == state.indexes
    check_literals(state)
    for key in state.indexes.allocs_by_job:
        own = state.job_allocs(key)
        assert own == rebuilt.job_allocs(key) == sorted(own, key=lambda each: each.create_index)


def check_literals(state):
    """mypy cannot see a value that is written through `replace` or `**fields`."""
    for table in (state.jobs, state.allocs, state.evals, state.deployments, state.nodes):
        for field in msgspec.structs.fields(table.row_type):
            for note in get_args(field.type):
                if get_origin(note) is Literal:
                    written = {getattr(row, field.name) for row in table.values()}
                    assert written <= set(get_args(note)), (table.name, field.name, written)


def check_not_overbooked(state):
    """Summed from the allocations themselves. Holds unless a node has shrunk under its load."""
    for node in state.nodes.values():
        grants = [each.grant for each in state.node_allocs(node.id) if each.live]
        for name in ("cpu", "memory_mb", "disk_mb"):
            room = getattr(node.facts.capacity, name) - getattr(node.facts.reserved, name)
            assert sum(getattr(grant, name) for grant in grants) <= room, (node.facts.name, name)
        tasks = [task for grant in grants for task in grant.tasks.values()]
        held = Counter(("port", p.host_ip, p.value) for grant in grants for p in grant.ports)
        held.update(("core", core) for task in tasks for core in task.cores)
        assert [each for each, holders in held.items() if holders > 1] == [], node.facts.name
        check_devices(node.facts, [device for task in tasks for device in task.devices])


def check_devices(facts, assigned):
    """No instance is overbooked, and one that is held whole has no other holder."""
    units = {each: group.count for group in facts.devices for each in group.ids}
    for instance in {each for device in assigned for each in device.ids}:
        shares = [device.thousandths for device in assigned if instance in device.ids]
        if not units.get(instance):
            assert 1000 not in shares or len(shares) == 1, f"whole and shared use of {instance}"
        assert sum(shares) <= 1000 * (units.get(instance) or 1), f"{instance} is overbooked"


def check_handovers(state):
    """A replacement that waits is sound, and the only one beside an allocation that runs on."""
    for new in state.allocs.values():
        if new.awaits_handover and new.live:
            old = state.allocs.get(new.previous_id)
            assert old and old.live, f"{new.name} waits for a handover that cannot come"
            assert old.next_id == new.id, f"{new.name} has two replacements at once"
            assert new.healthy is not False, f"the failed replacement of {new.name} runs on"
