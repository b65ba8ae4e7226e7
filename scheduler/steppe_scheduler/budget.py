"""How much one slice of a plan may do. Work is counted, not timed, so that plans repeat."""

MAX_CHANGES = 1000
# In units of about a microsecond.
MAX_WORK = 25_000
PLACE = 20
ASSIGN = 40  # a look at one node's ports, cores and devices
PREEMPT = 70
WEIGH_VICTIM = 10  # one candidate on a node, where gangs or guarantees matter
LIST_VICTIM = 5
DIAGNOSE = 250
PREPARE = 300  # a group, before the share that grows with the nodes
COUNT_ALLOCATION = 2
DECIDE = 3  # what becomes of one allocation
RECONCILE_GROUP = 50
READ_NODE = 15


class SliceFull(Exception):
    """The search goes on in the next slice."""


class Budget:
    def __init__(self) -> None:
        self.changes = MAX_CHANGES
        self.work = MAX_WORK

    @property
    def spent(self) -> bool:
        return self.changes <= 0 or self.work <= 0
