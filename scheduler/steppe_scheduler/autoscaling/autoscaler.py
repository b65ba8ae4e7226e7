"""What the leader remembers of each group's load, and the steps that it proposes."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from random import Random

from steppe_fsm.commands import Autoscale
from steppe_fsm.handlers.scaling import is_cooling_down, is_rolling_out
from steppe_fsm.store.state import State
from steppe_model.base import MINUTE, Duration, JobKey, Timestamp
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_scheduler.autoscaling.load import Figures, Load, Sample, draw_sample, load_of
from steppe_scheduler.autoscaling.rules import Advice, advise, fall_window

MAX_GAP = 10 * MINUTE  # between two loads; anything may have happened in a longer one
ROLLING = "Not scaling down: use is below the target, but a deployment is under way"


@dataclass
class _History:
    measured: tuple[int, int]  # the job's revision and the group's count
    loads: deque[Load] = field(default_factory=deque)

    def add(self, load: Load, window: Duration) -> None:
        loads = self.loads
        if loads and not 0 < load.time - loads[-1].time <= MAX_GAP:
            loads.clear()
        loads.append(load)
        while len(loads) > 1 and loads[1].time <= load.time - window:
            loads.popleft()


@dataclass(frozen=True)
class Survey:
    """The instances of one job that are to be measured."""

    version: StoredJob
    samples: list[tuple[Group, Sample]]

    @property
    def allocations(self) -> list[Allocation]:
        return [each for _, sample in self.samples for each in sample.chosen]


class Autoscaler:
    """A new one knows no load, so it takes no step down until it has watched for long enough."""

    def __init__(self) -> None:
        self._histories: dict[JobKey, dict[str, _History]] = {}

    def jobs(self, state: State) -> list[JobKey]:
        """Those to survey. It forgets the others."""
        keys = sorted(state.indexes.scaling.autoscaled)
        self._histories = {key: self._histories.get(key, {}) for key in keys}
        return keys

    def survey(self, state: State, key: JobKey, rng: Random) -> Survey | None:
        if key not in state.indexes.scaling.autoscaled:
            return None
        stored, summaries = state.jobs[key], state.summaries[key].groups
        instances = defaultdict(list)
        for each in state.job_allocs(key):
            if each.live and not each.canary and each.job_revision >= stored.create_index:
                instances[each.group].append(each)
        groups = (group for group in stored.job.groups if group.is_autoscaled)
        return Survey(
            stored,
            [
                (it, draw_sample(instances[it.name], it, summaries[it.name].queued, rng))
                for it in groups
            ],
        )

    def steps(
        self, state: State, survey: Survey, figures: Figures, now: Timestamp
    ) -> list[Autoscale]:
        """Also the reasons for taking none, each once."""
        stored = state.jobs.get(survey.version.key)
        if stored is None or stored.revision != survey.version.revision:
            return []
        earlier, histories = self._histories.get(stored.key, {}), {}
        steps = []
        for group, sample in survey.samples:
            assert group.scaling is not None
            load = load_of(state, sample, group.scaling, figures, now)
            history, measured = earlier.get(group.name), (stored.revision, group.count)
            if history is None or history.measured != measured:
                history = _History(measured)
            history.add(load, fall_window(group.scaling))
            histories[group.name] = history
            if not is_cooling_down(stored, group, now):
                advice = advise(group.scaling, group.count, list(history.loads))
                if advice and (step := _step(state, stored, group, advice)):
                    steps.append(step)
        self._histories[stored.key] = histories
        return steps


def _step(state: State, stored: StoredJob, group: Group, advice: Advice) -> Autoscale | None:
    if advice.count < group.count and is_rolling_out(state, stored):
        advice = Advice(group.count, ROLLING)
    step = Autoscale(
        stored.key, stored.revision, group.name, group.count, advice.count, advice.message
    )
    return None if is_repeated(stored, step) else step


def is_repeated(stored: StoredJob, step: Autoscale) -> bool:
    """Whether it only gives a reason that the group has been given since its last step."""
    if step.count != step.previous_count:
        return False
    for event in stored.scaling_events:
        if event.group == step.group:
            if not event.event_only:
                return False
            if event.message == step.message:
                return True
    return False
