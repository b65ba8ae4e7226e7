"""The rollout of one version of a job."""

from steppe_model.base import DEFAULT_NAMESPACE, Duration, JobKey, Record, Timestamp


class GroupRollout(Record, frozen=True):
    """How far one group has come."""

    desired_total: int = 0
    desired_canaries: int = 0
    placed: int = 0
    healthy: int = 0
    unhealthy: int = 0
    placed_canaries: tuple[str, ...] = ()
    promoted: bool = False
    auto_promote: bool = False
    auto_revert: bool = False
    progress_deadline: Duration = 0
    require_progress_by: Timestamp = 0


class Deployment(Record, frozen=True):
    """The rollout of one version of a job."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    job_version: int = 0
    job_revision: int = 0
    job_create_index: int = 0
    status: str = "running"  # running, paused, successful, failed or cancelled
    status_description: str = ""
    groups: dict[str, GroupRollout] = {}
    create_time: Timestamp = 0
    modify_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    @property
    def active(self) -> bool:
        return self.status in ("running", "paused")
