"""Which groups can run a replacement beside the allocation that it replaces."""

from steppe_model.spec.host_access import host_access_of
from steppe_model.spec.job import Group, Job


def why_no_overlap(job: Job, group: Group) -> str:
    """Why one index must never have two copies at once. Empty if it may."""
    if job.type != "service":
        return f"it is part of a {job.type} job"
    if group.gang:
        return "it is a gang"
    if group.ephemeral_disk.follows:
        return "its ephemeral_disk follows it"
    for volume in group.volumes:
        if not volume.read_only:
            return f'it writes to the volume "{volume.name}"'
    policy = group.disconnect
    if policy and (policy.stop_on_client_after or not policy.replace):
        return "its disconnect block allows only one copy"
    for task in group.tasks:
        for access in host_access_of(task):
            if access.kind == "paths" and not access.read_only:
                return f"it writes to {access}"
    return ""
