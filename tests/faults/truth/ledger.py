"""What operators have asked for, and what the servers have placed, as the log shows it."""

import itertools
from dataclasses import dataclass

from steppe_model.spec.job import Group, Job
from steppe_model.state.allocation import Allocation
from tests.faults.virtual_loop import now

NEVER = float("inf")


@dataclass(eq=False)
class Placed:
    alloc: Allocation  # as it was placed
    job: Job
    group: Group
    work: tuple  # equal for batch allocations that are to do the same work
    code: tuple  # equal also if the job has gone to other work and come back, without a stop
    life: int  # of its job's sticky disks
    time: float
    entry: int  # as the next two: a count of log entries, which no restore takes back
    unwanted_entry: float = NEVER  # when it was told to stop, or given up
    absent_entry: float = NEVER  # when it was first given up, or its node was out of reach

    @property
    def id(self):
        return self.alloc.id

    @property
    def place(self):
        alloc = self.alloc
        slot = alloc.node_id if self.job.runs_on_every_node else alloc.index
        return alloc.job_id, alloc.group, slot

    def __str__(self):
        return f"{self.alloc.name} {self.id[:8]}"


class Ledger:
    def __init__(self):
        self.entry = 0
        self.placed = {}
        self.attempts = {}  # by gang id: its members
        self.lives = {}  # by job: changes whenever an operator gives up sticky disks
        self.purged_nodes = set()
        self.was_restored = False
        self._jobs = {}
        self.rewound = {}  # what was placed before a restore: the machines that had it then
        self._outdated = set()  # of those, the ones whose place had since been given other work
        self._caught_up = {}  # by node: the machine that the restored servers have listened to
        self._rounds = {}  # by version of a job: changes when its work does, or starts over
        self._starts = {}  # by version of a job: changes only when it starts over
        self._numbers = itertools.count(1)

    def note_jobs(self, state):
        """Returns the new versions."""
        versions = []
        for key in [key for key in self._jobs if key not in state.jobs]:
            del self._jobs[key]
            self.lives[key] = next(self._numbers)
        for key, new in state.jobs.items():
            old, self._jobs[key] = self._jobs.get(key), new
            if old and _version(old) == _version(new):
                continue
            versions.append(new)
            goes_on = old and not old.stop and not new.stop
            is_same_work = goes_on and _serial(old) == _serial(new)
            number = self._rounds[_version(old)] if is_same_work else next(self._numbers)
            self._rounds.setdefault(_version(new), number)
            start = self._starts[_version(old)] if goes_on else next(self._numbers)
            self._starts.setdefault(_version(new), start)
            keeps_disks = is_same_work if new.job.runs_to_completion else goes_on
            if not keeps_disks or new.job.groups[0].count < old.job.groups[0].count:
                self.lives[key] = next(self._numbers)
        return versions

    def work_of(self, version, group, index):
        return self._rounds[_version(version)], group, index

    def code_of(self, version, group, index):
        return self._starts[_version(version)], _serial(version), group, index

    def note_allocation(self, state, alloc):
        placed = self.placed.get(alloc.id)
        if placed is None:
            version = state.version_of(alloc)
            work = self.work_of(version, alloc.group, alloc.index)
            job, life = version.job, self.lives[alloc.job_key]
            group, code = job.group(alloc.group), self.code_of(version, alloc.group, alloc.index)
            placed = Placed(alloc, job, group, work, code, life, now(), self.entry)
            self.placed[alloc.id] = placed
            if alloc.gang_id:
                self.attempts.setdefault(alloc.gang_id, []).append(placed)
        if alloc.desired_status != "run":
            placed.unwanted_entry = min(placed.unwanted_entry, self.entry)
        if alloc.client_status in ("lost", "unknown"):
            placed.absent_entry = min(placed.absent_entry, self.entry)
        return placed

    def note_rewind(self, hosts):
        """The servers are going back to an older snapshot."""
        for placed in self.placed.values():
            own = [host for host in hosts if host.node_id == placed.alloc.node_id]
            self.rewound[placed.id] = {host.name for host in own if placed.id in host.disk.records}
            if any(_is_other_work_after(placed, other) for other in self.placed.values()):
                self._outdated.add(placed.id)

    def note_restore(self, state):
        self.was_restored = True
        restore = state.cluster.restore
        for secret in state.secrets.values():
            if secret.caught_up == restore.index:
                machine, _, _boot = secret.instance.partition("/")
                self._caught_up.setdefault(secret.node_id, machine)
        for alloc in state.allocs.values():
            if alloc.exited and alloc.modify_index <= restore.snapshot_index:
                self.rewound.pop(alloc.id, None)

    def is_erased(self, placed):
        """Physics forces this exemption: how it ended is in no snapshot, and its node had
        forgotten it or was out of reach for the whole of the restore. Of two machines with one
        node id the servers listen to one, and so the other is out of reach.

        A restore that takes a place from other work back to this is a revert, which runs it anew.
        """
        if placed.id in self._outdated:
            return True
        if placed.id not in self.rewound:
            return False
        return self._caught_up.get(placed.alloc.node_id) not in self.rewound[placed.id]

    def unit_of(self, placed):
        """Those that succeed only together: its gang's members, or itself."""
        return self.attempts.get(placed.alloc.gang_id, [placed])

    def ancestors(self, placed):
        while placed := self.placed.get(placed.alloc.previous_id):
            yield placed


def _is_other_work_after(placed, other):
    return other.place == placed.place and other.entry > placed.entry and other.work != placed.work


def _version(stored):
    return stored.key, stored.version, stored.submit_time, stored.stop


def _serial(stored):
    """The workload gives a new one to every job whose tasks differ. So does a gang's count."""
    group = stored.job.groups[0]
    return group.tasks[0].env.get("serial"), group.gang and group.count
