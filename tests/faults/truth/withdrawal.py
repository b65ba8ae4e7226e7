"""A planned stop or restart signals no process until proxies have had time to notice."""

from steppe_model.base import SECOND
from steppe_model.spec.shutdown import DEFAULT_SHUTDOWN_DELAY
from tests.faults.virtual_loop import fail, now

STOPS_WHILE_LISTED = "an instance is stopped while proxies may still use it"
ROUNDING_S = 0.001


class WithdrawalTruth:
    def __init__(self):
        self._withdrawn_at = {}  # by agent and allocation; None while it is reported as passing

    def reported(self, host, report):
        key = host.agent, report.id
        if any(each.passing for each in report.services):
            self._withdrawn_at[key] = None
        elif key in self._withdrawn_at and self._withdrawn_at[key] is None:
            self._withdrawn_at[key] = now()

    def interrupting(self, run):
        key = run.host.agent, run.alloc.id
        if key not in self._withdrawn_at or run.task.lifecycle:
            return
        alloc = run.host.agent.machine.get(run.alloc.id)
        task = alloc.tasks[run.task.name]
        is_overridden = alloc.group.shutdown_delay or task.spec.shutdown_delay
        is_hurried = alloc.record.alloc.no_shutdown_delay or alloc.record.delays_end_by
        if is_overridden or is_hurried or alloc.node.shutting_down:
            return
        is_unlisted = alloc.record.removed  # so the node has nobody to report it to
        if task.record.restart_is_failure or run.seen_at is None or is_unlisted:
            return
        since = self._withdrawn_at[key]
        if since is None or now() - since < DEFAULT_SHUTDOWN_DELAY / SECOND - ROUNDING_S:
            fail(f"{STOPS_WHILE_LISTED}: {run}")
