"""The moves of rebalances keep to their limits, and never lead back to an earlier layout."""

from tests.faults.virtual_loop import fail

FLAPS = "moves have led back to an earlier layout"
TOO_MANY_MOVES = "more moves than max_parallel are under way"
MUST_STAY = "a rebalance moves what must stay"


class MoveTruth:
    def __init__(self):
        self.begun = 0
        self._marked = set()
        self._layout = self._circumstances = None
        self._seen = set()  # the layouts that moves have made since anything else changed

    def applied(self, state, changed):
        if not state.rebalances:
            return
        marked = [each for each in changed if each.move_to and each.id not in self._marked]
        self._marked = {each.id for each in state.allocs.values() if each.move_to}
        if state.cluster.restore:
            marked = []
        for each in marked:
            self.begun += 1
            _check_move(state, each)
        layout, circumstances = _layout(state), (state.nodes.index, state.versions.index)
        compacts = any(
            each.compact and each.modify_index == state.index for each in state.rebalances.values()
        )
        is_disturbed = circumstances != self._circumstances or (
            layout != self._layout and (compacts or not marked)
        )
        self._layout, self._circumstances = layout, circumstances
        if is_disturbed:
            self._seen = set()
        elif marked:
            if layout in self._seen:
                fail(f"{FLAPS}: {layout}")
            self._seen.add(layout)


def _check_move(state, allocation):
    job = state.version_of(allocation).job
    group = job.group(allocation.group)
    if job.type != "service" or (group.ephemeral_disk.sticky and not group.ephemeral_disk.migrate):
        fail(f"{MUST_STAY}: {allocation.name}")
    peers = [each for each in state.job_allocs(job.key) if each.live]
    at_rest = [it for it in peers if it.client_status == "running" and not it.migrate]
    if group.count - sum(not it.awaits_handover for it in at_rest) > group.migrate.max_parallel:
        fail(f"{TOO_MANY_MOVES}: {allocation.name}")


def _layout(state):
    """With each move counted as made from its mark on."""
    live = {each.id: each for each in state.allocs.values() if each.live}
    return tuple(
        sorted(
            (it.job_id, it.move_to or it.node_id, bool(it.migrate or it.next_id) and not it.move_to)
            for it in live.values()
            if not (it.previous_id in live and live[it.previous_id].move_to)
        )
    )
