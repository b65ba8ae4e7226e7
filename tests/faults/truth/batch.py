"""Batch work runs to success once, and its reported result is its real one."""

import collections

from steppe_fsm.handlers.summaries import with_result
from tests.faults.truth.ledger import NEVER
from tests.faults.virtual_loop import fail


class BatchTruth:
    def __init__(self, ledger, runs):
        self.ledger, self.runs = ledger, runs
        self._started = collections.defaultdict(list)  # by work: the allocations that began it
        self._unknowable = set()  # the ids of runs whose success nobody could be sure of
        self._spoilt = set()  # by allocation and host: another task failed, and so the whole
        self._heard = {}  # by allocation: the entry at which the servers heard of its end
        self._retried = set()  # the allocations whose work an operator has asked for again
        self._failed_before_success = set()
        self._reported = set()  # by allocation and host: true successes that it has reported
        self._told = set()  # the allocations that the servers hold to have succeeded

    # Physics forces two exemptions. Each hides from the node whether a run succeeded.

    def driver_forgot(self, run):
        """The power failed before the exit was on any disk."""
        record = run.host.disk.read(run.alloc.id)
        if record and record.tasks[run.task.name].run_id == run.id:
            self._unknowable.add(run.id)

    def signal_sent(self, run):
        """The exit crossed a signal, and the driver cannot say which came first."""
        if not run.host.driver_sees_signals:
            self._unknowable.add(run.id)

    def stored(self, host, alloc_id):
        """An agent that finds the intent to signal on disk cannot know that none was sent."""
        if b"interrupted" in host.disk.records[alloc_id]:
            for task in host.disk.read(alloc_id).tasks.values():
                if task.interrupted and (run := host.driver.runs.get(task.run_id)):
                    self.signal_sent(run)

    def _successes(self, alloc_id, host=None):
        """The tasks that succeeded. With a host: those that it can know to have."""
        return {
            run.task.name
            for run in self.runs[alloc_id]
            if run.succeeded and (not host or (run.host is host and run.id not in self._unknowable))
        }

    def has_succeeded(self, placed, host=None):
        is_whole = self._successes(placed.id, host) >= _deciding_tasks(placed.group)
        hosts = [host] if host else [run.host for run in self.runs[placed.id] if run.succeeded]
        return is_whole and any((placed.id, each) not in self._spoilt for each in hosts)

    def is_done(self, work):
        return any(map(self._counts_as_success, self._started[work]))

    def _counts_as_success(self, placed):
        return all(map(self.has_succeeded, self.ledger.unit_of(placed)))

    def starting(self, run):
        if not run.job.runs_to_completion:
            return
        placed = self.ledger.placed[run.alloc.id]
        if run.task.name in self._successes(placed.id, run.host):
            fail(f"finished work runs again: {run} had succeeded")
        if run.task.name in _deciding_tasks(placed.group):
            self._spoilt.discard((placed.id, run.host))  # a full disk has forgotten the failure
        if placed not in self._started[placed.work]:
            self._started[placed.work].append(placed)
        for earlier in self._started[placed.work]:
            if earlier is not placed and self.ledger.is_erased(earlier):
                continue
            if (
                earlier is not placed
                and not _is_cut_off(run, placed)
                and self._should_have_known(earlier, placed)
            ):
                fail(f"finished work runs again: {run}, though {earlier} had succeeded")
            if self._could_see_success(run, earlier):
                fail(f"finished work runs again: {run}, where {earlier} had just succeeded")
            if self._may_yet_succeed(run, earlier):
                fail(f"finished work runs again: {run} starts while {earlier} may yet succeed")
            began = any(each.task.name == run.task.name for each in self.runs[earlier.id])
            if began and _forbids_retries(run.group) and earlier.id not in self._retried:
                fail(f"work that forbids retries starts twice: {run}, after {earlier}")

    def _may_yet_succeed(self, run, earlier):
        """It is stopping on a node that the servers have never lost sight of."""
        if earlier.id not in run.alloc.predecessors or earlier.absent_entry < NEVER:
            return False
        if earlier.id in self.ledger.rewound:
            return False
        return any(each.alive and not each.host.twins for each in self.runs[earlier.id])

    def _could_see_success(self, run, earlier):
        """No news has to travel to a successor on the same machine."""
        is_successor = earlier.id in run.alloc.predecessors and not run.alloc.gang_id
        is_same_version = earlier.alloc.job_revision == run.alloc.job_revision
        return is_successor and is_same_version and self.has_succeeded(earlier, run.host)

    def _should_have_known(self, earlier, later):
        unit = self.ledger.unit_of(earlier)
        if len(unit) > 1:  # the loss of any member takes all away, so only the news itself counts
            is_heard = all(self._heard.get(each.id, NEVER) < later.entry for each in unit)
            return is_heard and all(self._is_known_success(each, later) for each in unit)
        return self._is_known_success(earlier, later)

    def _is_known_success(self, earlier, later):
        """The third exemption: news takes time, so work that may be retried is placed again when
        its allocation is taken away or its node is lost, unless its end has been heard by then."""
        if not any(self.has_succeeded(earlier, run.host) for run in self.runs[earlier.id]):
            return False
        if self.ledger.is_erased(earlier):
            return False
        was_heard = self._heard.get(earlier.id, later.entry) < later.entry
        return was_heard or min(earlier.unwanted_entry, earlier.absent_entry) > later.entry

    def reported(self, host, report):
        placed = self.ledger.placed[report.id]
        if report.succeeded:  # a full disk may have forgotten a helper's failure
            self._spoilt.discard((placed.id, host))
        if report.succeeded and self.has_succeeded(placed, host):
            self._reported.add((placed.id, host))
        if not placed.job.runs_to_completion or report.succeeded:
            return
        if (placed.id, host) in self._reported and placed.id in self._told:
            return  # a later agent, which a full disk kept from knowing, cannot undo it
        deciding = _deciding_tasks(placed.group)
        failed = {name for name, state in report.task_states.items() if state.failed} - deciding
        if self.has_succeeded(placed, host):
            failed -= self._taken_after_success(placed, host)
        if failed:
            self._spoilt.add((placed.id, host))
        elif self.has_succeeded(placed, host):
            fail(f"a success is lost: {host.name} reports {placed} as {report.client_status}")

    def _taken_after_success(self, placed, host):
        """The tasks that a power cut ended once the work was done, which spoils nothing."""
        own = [run for run in self.runs[placed.id] if run.host is host]
        done_at = max((run.ended_at for run in own if run.succeeded), default=NEVER)
        last = {run.task.name: run for run in own}.values()
        cut = (run for run in last if run.exit is None and not run.alive)
        return {run.task.name for run in cut if run.ended_at >= done_at}

    def recorded(self, placed, alloc):
        if not placed.job.runs_to_completion:
            return
        if placed.entry == self.ledger.entry:
            for earlier in self._started[placed.work]:
                if self._should_have_known(earlier, placed):
                    fail(f"finished work runs again: {placed} is placed after {earlier} succeeded")
        # A copy of the machine that lacks the run reports a failure, which is no news of it.
        is_from_copy = alloc.client_status == "failed" and self._has_copy(placed)
        # Nor is a failure from before the run, when something else changes the row.
        is_old = alloc.client_status == "failed" and alloc.id in self._failed_before_success
        has_ended = alloc.client_status in ("complete", "failed") and not (is_from_copy or is_old)
        if has_ended and self.has_succeeded(placed):
            self._heard.setdefault(alloc.id, self.ledger.entry)
        elif alloc.client_status == "failed":
            # It is given up. It can succeed later only as `_should_know_of_end` excuses.
            placed.absent_entry = min(placed.absent_entry, self.ledger.entry)
            self._failed_before_success.add(alloc.id)
        if alloc.force_reschedule:
            self._retried.add(alloc.id)
        if alloc.succeeded:
            self._told.add(alloc.id)
        else:
            self._told.discard(alloc.id)  # a restore may have taken the news back
        holds_place = (alloc.desired_status, alloc.client_status) == ("run", "complete")
        if (alloc.succeeded or holds_place) and not self.has_succeeded(placed):
            fail(f"a success that did not happen: {placed}")

    def _has_copy(self, placed):
        return any(twin.has_worked for run in self.runs[placed.id] for twin in run.host.twins)

    def check_result(self, state, stored):
        """The job's result, against what its processes really did."""
        result, job = with_result(state, stored).result, stored.job
        if (result == "stopped") != stored.stop:
            fail(f"a wrong result: {job.id} is {result!r}, and its stop is {stored.stop}")
        if job.type != "batch" or stored.stop:
            return
        if state.level >= 2 and bool(stored.result) != (stored.status == "dead"):
            fail(f"a wrong result: {job.id} is {stored.status}, with the result {stored.result!r}")
        slots = [(group.name, index) for group in job.groups for index in range(group.count)]
        works = [self.ledger.work_of(stored, *slot) for slot in slots]
        if result == "succeeded":
            # After a revert, a success of the very same tasks may stand.
            placed = (self.ledger.placed[each.id] for each in state.job_allocs(stored.key))
            done = [each for each in placed if self._counts_as_success(each)]
            for slot, work in zip(slots, works, strict=True):
                code = self.ledger.code_of(stored, *slot)
                if not (self.is_done(work) or any(self._ran(each, code) for each in done)):
                    fail(f"a success that did not happen: the result of {job.id}")
        if result == "failed" and all(self._is_recorded(state, work) for work in works):
            fail(f"a success is lost: the result of {job.id}")

    def _ran(self, placed, code):
        """A restore takes back the stops and purges since its snapshot."""
        return placed.code == code or (self.ledger.was_restored and placed.code[1:] == code[1:])

    def _is_recorded(self, state, work):
        """It succeeded, and the servers were told so. The allocation may have been collected."""

        def is_told(each):
            is_kept = each.id in state.allocs or each.id not in self.ledger.rewound
            return is_kept and each.id in self._told

        return any(all(map(is_told, self.ledger.unit_of(each))) for each in self._started[work])


def _is_cut_off(run, placed):
    """Its node goes on with work that was given up, since the news has not reached it."""
    agent = run.host.agent
    return placed.absent_entry < NEVER and not (agent and agent.link.connected)


def _deciding_tasks(group):
    """The workload's batch groups have no task that runs after these."""
    leaders = {task.name for task in group.tasks if task.leader}
    return leaders or {task.name for task in group.tasks if not task.lifecycle}


def _forbids_retries(group):
    return not (group.reschedule.attempts or group.reschedule.unlimited or group.restart.attempts)
