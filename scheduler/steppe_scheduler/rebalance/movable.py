"""What a rebalance leaves where it is, and why."""

from steppe_fsm.handlers.rebalances import is_deploying
from steppe_fsm.store.state import State
from steppe_model.spec.job import Group, Job, StoredJob
from steppe_model.spec.movable import why_fixed

BATCH = "batch work would start again from its beginning"
SYSTEM = "a system job runs on every node"
STOPPED = "its job is stopped"
DEPLOYING = "its job has a deployment under way"
FROM_NODE = "a node offered its job after a restore, so it is not placed anew"
OUTDATED = "some of its allocations run an older version"
UNSETTLED = "some of its allocations are missing, unhealthy, starting or moving"


def never_moves(job: Job, group: Group) -> str:
    """The reason that lies in its description, if one does."""
    if job.runs_on_every_node:
        return SYSTEM
    if job.runs_to_completion:
        return BATCH
    return why_fixed(group)


def holds_job(state: State, version: StoredJob) -> str:
    """The reason why none of the job's groups may move now, if there is one."""
    if version.stop:
        return STOPPED
    if version.from_node:
        return FROM_NODE
    return DEPLOYING if is_deploying(state, version.key) else ""
