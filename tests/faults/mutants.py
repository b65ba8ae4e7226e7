"""Bugs to plant, each by a small edit of one real function, and the check that must catch each."""

import contextlib
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from steppe_client.runner import admission, allocation, disk_migration, lifecycle, task, withdrawal
from steppe_client.runner.admission import AdmissionControl
from steppe_client.runner.eviction import Evictor
from steppe_client.runner.gc import GarbageCollector
from steppe_fsm.handlers import batch, gang_start, gangs, gc, plans
from steppe_model.state import result
from steppe_scheduler.commit import slices
from steppe_server.raft.core.engine import Engine
from tests.faults.fake_disk import Drive
from tests.faults.simulator import (
    GANGS,
    PIPELINES,
    SEEDS_IN_TESTS,
    SeedFailed,
    is_about_servers,
    run_seed,
)
from tests.faults.truth.gang_start import RESTARTS_ALONE, STARTS_EARLY
from tests.faults.truth.results import RESULT_LOST
from tests.faults.truth.withdrawal import STOPS_WHILE_LISTED

LOST_WRITE = "replicas applied different|were lost|two leaders|not linearizable"
RERUN = "finished work runs again"
DATA_DELETED = "promised data is deleted"
DATA_MISSING = "a successor starts without its data"
OUTLIVES = "a process outlives its allocation"
OUT_OF_ORDER = "lifecycle order is broken"


class Mutant(NamedTuple):
    function: Callable
    right: str
    wrong: str
    caught_by: str  # a pattern for the check's message
    needs_servers: bool = False  # whether to try the seeds that are about servers, or the others
    only: str | None = None  # the one kind of fault that it needs, or GANGS
    seeds: range = range(SEEDS_IN_TESTS)


IN_CONSENSUS = {
    "no sync": Mutant(
        Drive.sync,
        "self.synced[name] = len(self.files[name])",
        "pass",
        f"{LOST_WRITE}|cannot start from its own disk",
        True,
    ),
    "no term check": Mutant(
        Engine.receive,
        "if self._is_from_an_earlier_term(message):",
        "message = m.msgspec.structs.replace(message, term=max(message.term, self.term))\n"
        "    if False:",
        LOST_WRITE,
        True,
        only="stall_the_leader",  # in the full mix it takes longer
    ),
    "a follower acknowledges before its sync": Mutant(
        Engine._acknowledge_only_what_is_synced,
        "self.log.durable",
        "self.log.last_index",
        LOST_WRITE,
        True,
    ),
}
IN_SERVERS = {
    "no second check of a plan": Mutant(
        plans.apply_plan,
        "placement_refusal(state, placement, chosen_at)",
        "None",
        "placed on a closed node|placed on a node that is overbooked",
    ),
    "no capacity check at commit": Mutant(
        plans.placement_refusal,
        "refusal(node.facts, usage, new.grant)",
        "None",
        "placed on a node that is overbooked",
        seeds=range(640, 1640),  # only one seed in a hundred has two plans race for room
    ),
    "no guard against rerunning finished batch work": Mutant(
        plans.placement_refusal, "is_done_already(state, new, version)", "False", RERUN
    ),
    "collection forgets a live job's finished work": Mutant(
        gc._can_collect_allocation,
        "if stored is None or stored.stop",
        "if batch.is_finished(state, allocation) or stored is None or stored.stop",
        RERUN,
    ),
    "a job succeeds though some of its work has not": Mutant(
        result.job_result, "batch_failure(stored, current)", "False", "did not happen: the result"
    ),
    "a job fails though all its work has succeeded": Mutant(
        result.job_result, "batch_failure(stored, current)", "True", "is lost: the result"
    ),
}
IN_GANGS = {
    "a main task does not wait for its gang": Mutant(
        task._await_gang, "task.alloc.record.gang_started_at", "True", STARTS_EARLY, only=GANGS
    ),
    "a gang starts when its first member is ready": Mutant(
        gang_start.settle,
        "new.gang_id not in tx.state.indexes.unready_by_gang",
        "new.gang_ready",
        STARTS_EARLY,
        only=GANGS,
    ),
    "a member restarts in place": Mutant(
        task._after_failure, "if task.runs_with_gang:", "if False:", RESTARTS_ALONE, only=GANGS
    ),
    "a gang's plan is not atomic": Mutant(
        slices.with_gangs, "atomic=True", "atomic=False", "a gang is placed in part", only=GANGS
    ),
    "the other members go on": Mutant(
        gangs.settle, "_stop_whole(tx, members)", "pass", "a gang runs in part", only=GANGS
    ),
    "an attempt does not wait for the last to exit": Mutant(
        gang_start._has_stopping_predecessor,
        "return any(",
        "return False and any(",
        "two attempts run at once",
        only=GANGS,
    ),
    "one member's success counts for all": Mutant(
        gangs.has_succeeded,
        "all(each.succeeded",
        "any(each.succeeded",
        "a success that did not happen",
        only=GANGS,
    ),
    "a member waits for ever behind its predecessor's success": Mutant(
        admission._has_done_the_work, "if successor.gang_id:", "if False:", "is pending", only=GANGS
    ),
}
IN_NODES = {
    "proxies get no time before a stop": Mutant(
        withdrawal.delay_ends_at, "withdrawn_at + default", "0", STOPS_WHILE_LISTED
    ),
    "a full disk stops an allocation that is within its size": Mutant(
        Evictor.measured, " or excesses[worst_id] <= 0", "", "is within its size"
    ),
    "collection takes a disk that the servers have not released": Mutant(
        GarbageCollector.is_needed, "record.alloc.disk_released", "True", DATA_DELETED
    ),
    "collection takes a result that has not left the node": Mutant(
        GarbageCollector.observe, "if alloc.must_keep_result:", "if False:", RESULT_LOST
    ),
    "only the nearest predecessor is asked for data": Mutant(
        disk_migration.find_source, "record.sources[1:]", "()", DATA_MISSING
    ),
    "a source that is out of reach is given up at once": Mutant(
        disk_migration.migration_failed, 'event.why == "absent"', "True", DATA_MISSING
    ),
    "a successor does not wait for its predecessor": Mutant(
        AdmissionControl.obstacle, "self._earlier_generation(alloc) or ", "", "two generations run"
    ),
    "the memory of exiting tasks is not counted": Mutant(
        AdmissionControl.obstacle,
        " or self._lack_of_room(alloc)",
        "",
        "a node runs more than it holds",
    ),
    "the shares of exiting tasks are not counted": Mutant(
        AdmissionControl._device_holder,
        "sum(held.values()) + wanted",
        "wanted",
        "is overbooked|whole and shared",
    ),
    "an exit on the kill signal counts as a success": Mutant(
        task._exited, " and not interrupted", "", "a success that did not happen"
    ),
    "a stop hides a success": Mutant(
        task._exited, " and not interrupted", " and not (interrupted or record.stop)", "is lost"
    ),
    "a run starts before its id is on disk": Mutant(
        task._start_once_saved, "alloc.saved_version < task.mark", "False", "a task runs twice"
    ),
    "a run that a reboot took is taken never to have started": Mutant(
        task._run_missing,
        'record.state.state != "running" and same_boot',
        "True",
        "forbids retries starts twice",
    ),
    "a replacement does not wait for batch work that is stopping elsewhere": Mutant(
        batch.is_stopping,
        "return is_under_way and",
        "return False and",
        "may yet succeed",
        only=PIPELINES,  # only about one in 80 seeds of the full mix shows it
    ),
    "a main task does not wait for its sidecar": Mutant(
        lifecycle.may_start, "return prestart.name in up", "return True", OUT_OF_ORDER
    ),
    "all tasks are stopped at once": Mutant(
        allocation._stop_tasks_in_order, "if alloc.is_out_of_time:", "if True:", OUT_OF_ORDER
    ),
    "a cancelled start is taken not to have happened": Mutant(
        task._start_failed, 'stop:\n        return "recovering"', 'stop: return "waiting"', OUTLIVES
    ),
}


@contextlib.contextmanager
def planted(mutant):
    """The function keeps its identity, so tables that hold it get the bug too."""
    function = mutant.function
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(mutant.right) == 1, f"{function.__name__} has changed; update its mutant"
    scope, original = dict(function.__globals__), function.__code__
    exec(source.replace(mutant.right, mutant.wrong), scope)
    function.__code__ = scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


def failures(mutant, seeds=None):
    for seed in seeds or mutant.seeds:
        if mutant.only or is_about_servers(seed) == mutant.needs_servers:
            try:
                with planted(mutant):
                    run_seed(seed, mutant.only)
            except SeedFailed as failure:
                yield seed, str(failure)


def check_caught(mutant):
    """Another check may trip over the bug first, but the one that is meant for it must too."""
    for seed, failure in failures(mutant):
        if re.search(mutant.caught_by, failure):
            run_seed(seed, mutant.only)
            return
    raise AssertionError(f"no seed in {mutant.seeds} fails by {mutant.caught_by!r}")
