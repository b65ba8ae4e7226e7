"""A gang's main tasks start only after every member was ready, and each of them only once."""

from tests.faults.virtual_loop import fail

STARTS_EARLY = "a gang starts before all were ready"
RESTARTS_ALONE = "a gang's member restarts alone"


class GangStartTruth:
    def __init__(self, ledger, runs):
        self.ledger, self.runs = ledger, runs
        self._prepared = set()  # allocations' ids and tasks' names

    def prepared(self, alloc_id, task):
        """Its hooks have run and its image is pulled, whatever its node reports."""
        self._prepared.add((alloc_id, task))

    def starting(self, run):
        if not run.alloc.gang_id or run.task.lifecycle:
            return
        if any(each.task.name == run.task.name for each in self.runs[run.alloc.id]):
            fail(f"{RESTARTS_ALONE}: {run}")
        main = [task.name for task in run.group.tasks if not task.lifecycle]
        ready = {
            each.alloc.index
            for each in self.ledger.placed.values()
            if each.alloc.gang_id == run.alloc.gang_id
            and all((each.id, name) in self._prepared for name in main)
        }
        if late := set(range(run.group.count)) - ready:
            fail(f"{STARTS_EARLY}: {run} does not wait for rank {min(late)}")
