"""Rules that hold in several of an allocation's phases: its services, health and time limit."""

from steppe_client.runner import gangs, health, lifecycle, withdrawal
from steppe_client.runner.instructions import OfferServices, Provider
from steppe_client.runner.state import AllocationState
from steppe_model.base import SECOND
from steppe_model.spec.shutdown import offers_services
from steppe_model.state.outcome import TIMED_OUT


def run_monitors(alloc: AllocationState) -> None:
    _offer_services(alloc)
    record = alloc.record
    if any(task.phase == "recovering" for task in alloc.tasks.values()):
        return  # it may have ended in time while no agent ran
    # The wait for a predecessor, its data or its gang does not count against the healthy_deadline.
    if record.failure or (record.prepared and not record.stop and not gangs.is_waiting(alloc)):
        _update_health(alloc)
        _limit_run(alloc)


def _offer_services(alloc: AllocationState) -> None:
    if alloc.offered is None and not offers_services(alloc.group):
        return
    offer = _providers(alloc), alloc.record.alloc, alloc.record.job
    if offer != alloc.offered:
        alloc.offered, alloc.checks_pass = offer, None
        alloc.node.emit(OfferServices(alloc.id, offer[0]))


def _providers(alloc: AllocationState) -> tuple[Provider, ...]:
    """A task's services last for one run. The group's checks go on through its tasks' restarts."""
    if alloc.record.withdrawn:
        return ()
    providers = [
        Provider(task.name, task.record.address, task.record.state.started_at)
        for task in alloc.tasks.values()
        if task.spec.services and task.record.state.state == "running" and not task.must_end
    ]
    lasting = [task.record for task in alloc.tasks.values() if lifecycle.is_long_running(task.spec)]
    started_at = max((each.state.started_at for each in lasting), default=0)
    if alloc.group.services and started_at:
        address = next((each.address for each in lasting if each.address), "")
        providers.append(Provider("", address, started_at, withdrawal.group_is_serving(alloc)))
    return tuple(providers)


def _update_health(alloc: AllocationState) -> None:
    record = alloc.record
    if alloc.checks_pass is None:
        return
    result = health.evaluate(
        record.health, record.alloc, alloc.group, alloc.states, alloc.checks_pass, alloc.node.now
    )
    if result.health != record.health:
        record.health = result.health
        alloc.changed()
    if result.reason:
        alloc.note("Alloc Unhealthy", result.reason)
    alloc.wake_by(result.again_at)


def _limit_run(alloc: AllocationState) -> None:
    record, limit = alloc.record, alloc.group.max_run_duration
    if record.alloc.gang_id:
        record.running_since = record.gang_started_at
    elif not record.running_since:
        starts = [state.started_at for state in alloc.states.values() if state.started_at]
        record.running_since = min(starts, default=0)
    if not (limit and record.running_since) or lifecycle.reason_to_end(alloc.group, alloc.states):
        return
    if alloc.is_due(record.running_since + limit):
        alloc.stop(f"{TIMED_OUT} of {limit / SECOND:g}s", failed=True)
