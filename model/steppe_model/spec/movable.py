"""Which groups of a service a rebalance never moves."""

from steppe_model.spec.host_access import host_access_of
from steppe_model.spec.job import Group

GANG = "a gang moves only as a whole"
STICKY = "its sticky disk would stay behind; ephemeral_disk.migrate takes it along"
VOLUME = "the data in its host volume would stay behind"
HOST_PATH = "the data in a path or named volume of its node would stay behind"
NO_MIGRATION = "its migrate.max_parallel is 0"


def why_fixed(group: Group) -> str:
    """Empty for a group that can move."""
    if group.gang:
        return GANG
    if group.ephemeral_disk.sticky and not group.ephemeral_disk.migrate:
        return STICKY
    if any(each.per_alloc or not each.read_only for each in group.volumes):
        return VOLUME
    accesses = (each for task in group.tasks for each in host_access_of(task))
    if any(each.kind == "paths" and not each.read_only for each in accesses):
        return HOST_PATH
    return NO_MIGRATION if group.migrate and not group.migrate.max_parallel else ""
