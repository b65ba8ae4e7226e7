"""`steppe job restart`: in place or by replacement, a batch at a time."""

import math
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, verbose_flag, yes_flag
from steppe_cli.framework.flags import DURATION, Command, argument, exclusive, option, switch
from steppe_cli.framework.node_calls import call_node
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import confirm, echo, print_error
from steppe_cli.output.units import pluralize, short_id
from steppe_cli.views.placement import reasons
from steppe_model.api import allocations
from steppe_model.api.common import GetRequest, Read
from steppe_model.base import SECOND
from steppe_model.durations import duration_text
from steppe_model.errors import ConflictError, InvalidError, SteppeError, suggestion
from steppe_model.node_protocol.calls import NodeCall, Restart
from steppe_model.spec.job import Job, UpdatePolicy
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation

_MAX_CONCURRENT = 32


@dataclass(frozen=True)
class _Restarter:
    session: Session
    job: Job
    tasks: tuple[str, ...]
    all_tasks: bool
    reschedule: bool
    no_shutdown_delay: bool

    def restart_batch(self, batch: Sequence[Allocation]) -> list[SteppeError]:
        with ThreadPoolExecutor(_MAX_CONCURRENT) as pool:
            started = {each.id: pool.submit(self._restart, each) for each in batch}
        failures = []
        for each in batch:
            try:
                started[each.id].result()
                if self.replaces(each):
                    self._await_replacement(each)
            except SteppeError as error:
                failures.append(error)
                print_error(f"allocation {short_id(each.id)}: {error}")
        return failures

    def is_gone(self, allocation: Allocation) -> bool:
        """Whether it cannot restart in place, since it has been replaced before its turn."""
        if self.replaces(allocation):
            return False
        found = self.session.get_allocation(allocation.id)
        return found.desired_status != "run" and bool(found.next_id)

    def tasks_in(self, allocation: Allocation) -> list[str]:
        return [name for name in self.tasks if name in allocation.grant.tasks]

    def replaces(self, allocation: Allocation) -> bool:
        """A gang's main tasks restart only by the replacement of all its members."""
        group = self.job.group(allocation.group)
        if self.reschedule or not (allocation.gang_id and group):
            return self.reschedule
        main = (task.name for task in group.tasks if not task.lifecycle)
        return not self.tasks or any(name in self.tasks for name in main)

    def one_for_each_gang(self, targets: Sequence[Allocation]) -> list[Allocation]:
        """The servers replace the other members with it."""
        chosen: dict[str, Allocation] = {}
        for each in targets:
            chosen.setdefault((self.replaces(each) and each.gang_id) or each.id, each)
        return list(chosen.values())

    def describe(self, allocation: Allocation, verbose: bool) -> str:
        if allocation.gang_id and self.replaces(allocation):
            return f"gang {short_id(allocation.gang_id, verbose)} as a whole"
        return short_id(allocation.id, verbose)

    def _restart(self, allocation: Allocation) -> None:
        if self.replaces(allocation):
            self._replace(allocation)
        else:
            self._restart_in_place(allocation)

    def _restart_in_place(self, allocation: Allocation) -> None:
        before = self.session.get_allocation(allocation.id)
        named = self.tasks_in(allocation)
        for task in named or [""]:
            restart = Restart(task=task, all_tasks=self.all_tasks)
            call_node(self.session, NodeCall(alloc_id=allocation.id, restart=restart))
        restarts = {
            name: state.restarts
            for name, state in before.task_states.items()
            if state.state == "running" and (name in named or not named)
        }
        self._await_tasks(allocation.id, restarts)
        self._await_services(allocation.id, before)

    def _await_tasks(self, alloc_id: str, restarts: dict[str, int]) -> None:
        """Until each runs again, so that the next batch cannot take the rest down too."""
        read = Read()
        while True:
            response = self.session.call(allocations.GET, GetRequest(id=alloc_id, read=read))
            found, states = response.allocation, response.allocation.task_states or {}
            if found.client_status in ("failed", "lost", "unknown"):
                raise ConflictError(f"it is {found.client_status} after the restart")
            if all(
                states[task].state == "dead"
                or (states[task].restarts > count and states[task].state == "running")
                for task, count in restarts.items()
            ):
                return
            read = Read(index=response.index)

    def _await_services(self, alloc_id: str, before: Allocation) -> None:
        """Until it can take requests again. A service that was failing already is not awaited."""
        wanted = {each.name for each in before.services if each.passing}
        group = self.job.group(before.group)
        limit = ((group and group.update) or UpdatePolicy()).healthy_deadline
        deadline, read = time.monotonic_ns() + limit, Read()
        while wanted:
            response = self.session.call(allocations.GET, GetRequest(id=alloc_id, read=read))
            found = response.allocation
            if found.client_status in ("failed", "lost", "unknown"):
                raise ConflictError(f"it is {found.client_status} after the restart")
            missing = wanted - {each.name for each in found.services if each.passing}
            if not missing or not found.live:
                return
            if (left := deadline - time.monotonic_ns()) <= 0:
                raise ConflictError(
                    f'the service "{min(missing)}" does not pass its checks '
                    f"{duration_text(limit)} after the restart"
                )
            read = Read(index=response.index, wait=left)

    def _replace(self, allocation: Allocation) -> None:
        request = allocations.StopAllocationRequest(
            id=allocation.id, no_shutdown_delay=self.no_shutdown_delay
        )
        self.session.call(allocations.STOP, request)

    def _await_replacement(self, stopped: Allocation) -> None:
        read = Read()
        while True:
            waited = self.session.call(allocations.GET, GetRequest(id=stopped.id, read=read))
            read = Read(index=waited.index, wait=SECOND // 4)
            evaluations = find.evaluations_of(self.session, *stopped.job_key)
            replacement = self._replacement(stopped)
            if replacement and _has_started(replacement):
                self._await_services(replacement.id, stopped)
                return
            if replacement and replacement.ended:
                raise ConflictError(
                    f"its replacement {short_id(replacement.id)} is {replacement.client_status}"
                )
            is_scheduling = any(e.status == "pending" and not e.wait_until for e in evaluations)
            if not replacement and not is_scheduling:
                why = _why_unplaced(stopped.group, evaluations)
                raise ConflictError(f"no replacement was placed: {why}")

    def _replacement(self, stopped: Allocation) -> Allocation | None:
        if next_id := self.session.get_allocation(stopped.id).next_id:
            return self.session.get_allocation(next_id)
        if not self.job.runs_on_every_node:
            return None
        for each in self.session.node_allocations(stopped.node_id):
            is_same_group = (each.job_key, each.group) == (stopped.job_key, stopped.group)
            if is_same_group and each.create_index > stopped.create_index:
                return each
        return None


def _has_started(allocation: Allocation) -> bool:
    """A gang's member counts as running as soon as a sidecar does."""
    waits_for_gang = allocation.gang_id and not allocation.gang_started
    return allocation.client_status in ("running", "complete") and not waits_for_gang


def _why_unplaced(group: str, evaluations: Sequence[Evaluation]) -> str:
    for evaluation in evaluations:
        if group in evaluation.failures:
            return "; ".join(reasons(evaluation.failures[group]))
    return "none was wanted"


def _batch_length(text: str, total: int) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(%?)", text)
    if not match:
        raise InvalidError(f'-batch-size takes a number or a percentage, not "{text}".')
    number, is_percentage = int(match[1]), bool(match[2])
    return max(math.ceil(total * number / 100), 1) if is_percentage else number


def _check_names(job: Job, groups: Sequence[str], tasks: Sequence[str]) -> None:
    chosen = [group for group in job.groups if not groups or group.name in groups]
    for kind, given, known in (
        ("group", groups, [group.name for group in job.groups]),
        ("task", tasks, [task.name for group in chosen for task in group.tasks]),
    ):
        for name in given:
            if name not in known:
                raise InvalidError(f'There is no {kind} "{name}"{suggestion(name, known) or "."}')


@click.command(cls=Command)
@argument("job")
@option("group", "NAME", "Only this group's allocations.", multiple=True)
@option("task", "NAME", "Only this task.", multiple=True)
@switch("all-tasks", "Run ended lifecycle tasks again too.")
@switch("reschedule", "Replace each allocation, in place of restarting its tasks.")
@switch("no-shutdown-delay", "With -reschedule, skip shutdown_delay.")
@option("batch-size", "N|N%", "Allocations at a time (default 1).", default="1")
@option("batch-wait", "DURATION|ask", "The pause between batches.", default="0s")
@option("on-error", "ask|fail", "After a failed batch.", type=click.Choice(("ask", "fail")))
@yes_flag
@verbose_flag
@connected
def restart(
    session: Session,
    job: str,
    group: tuple[str, ...],
    task: tuple[str, ...],
    all_tasks: bool,
    reschedule: bool,
    no_shutdown_delay: bool,
    batch_size: str,
    batch_wait: str,
    on_error: str | None,
    yes: bool,
    verbose: bool,
) -> int:
    """Restart a job's running allocations, a batch at a time.

    \b
      steppe job restart -batch-size 25% -batch-wait 10s web
    """
    exclusive(task=task, all_tasks=all_tasks, reschedule=reschedule)
    if no_shutdown_delay and not reschedule:
        raise InvalidError("-no-shutdown-delay needs -reschedule.")
    pause = 0 if batch_wait == "ask" else DURATION.convert(batch_wait, None, None)
    stored = find.job(session, job)
    _check_names(stored.job, group, task)
    restarter = _Restarter(session, stored.job, task, all_tasks, reschedule, no_shutdown_delay)
    targets = [
        each
        for each in reversed(find.allocations_of(session, stored))
        if each.live
        and not (reschedule and each.awaits_handover)  # it is its predecessor's replacement
        and (not group or each.group in group)
        and (not task or restarter.tasks_in(each))
    ]
    if not reschedule:
        for each in targets:
            if each.client_status != "running":
                echo(f"==> Leaving {short_id(each.id, verbose)} alone: it is {each.client_status}")
        targets = [each for each in targets if each.client_status == "running"]
    total, targets = len(targets), restarter.one_for_each_gang(targets)
    length = _batch_length(batch_size, len(targets))
    failed = False
    for start in range(0, len(targets), length):
        if start > 0:
            if batch_wait == "ask" and not yes:
                confirm("Go on with the next batch?")
            time.sleep(pause / SECOND)
        batch = targets[start : start + length]
        for each in list(filter(restarter.is_gone, batch)):
            echo(f"==> Leaving {short_id(each.id, verbose)} alone: it has been replaced")
            batch.remove(each)
            total -= 1
        if not batch:
            continue
        echo(f"==> Restarting {', '.join(restarter.describe(each, verbose) for each in batch)}")
        if restarter.restart_batch(batch):
            failed = True
            if on_error == "fail":
                return 1
            if start + length < len(targets) and not yes:
                confirm("Go on despite the error?")
    if failed:
        return 1
    echo(f"==> Restarted {pluralize(total, 'allocation')}", "green")
    return 0
