"""The groups that have a scaling block."""

import hashlib
from dataclasses import dataclass, field

from steppe_model.base import JobKey
from steppe_model.ids import uuid_text
from steppe_model.spec.job import StoredJob


def policy_id(stored: StoredJob, group: str) -> str:
    """Derived, so that it needs no storing and every version of the job has the same."""
    name = "\0".join((*stored.key, group, str(stored.create_index)))
    return uuid_text(hashlib.blake2b(name.encode(), digest_size=16).digest())


@dataclass
class ScalingIndexes:
    policies: dict[str, tuple[JobKey, str]] = field(default_factory=dict)  # each id's group
    autoscaled: dict[JobKey, None] = field(default_factory=dict)  # jobs that follow a target now

    def job(self, old: StoredJob | None, new: StoredJob | None) -> None:
        if old and new and (old.revision, old.create_index) == (new.revision, new.create_index):
            return
        if old:
            self.autoscaled.pop(old.key, None)
            for name in _groups_with_policy(old):
                del self.policies[policy_id(old, name)]
        if new:
            for name in _groups_with_policy(new):
                self.policies[policy_id(new, name)] = new.key, name
            if not new.stop and any(group.is_autoscaled for group in new.job.groups):
                self.autoscaled[new.key] = None


def _groups_with_policy(stored: StoredJob) -> list[str]:
    return [group.name for group in stored.job.groups if group.scaling]
