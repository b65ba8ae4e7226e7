"""How large a job may be."""

MAX_JOB_BYTES = 4 << 20
MAX_GROUPS = 1_000  # placing each group reads all the others
MAX_TASKS = 1_000  # in one group
MAX_TOTAL_TASKS = 5_000
MAX_COUNT = 1_000_000  # in one group
MAX_TOTAL_COUNT = 5_000_000
MAX_GANG = 2_048  # members; they are placed in one step, and by one log entry
MAX_CANARIES = 20_000  # in a job; one log entry promotes them all
MAX_PORTS = 10_000  # in one group
MAX_RULES = 1_000  # constraints, affinities or spreads in one block
MAX_JOB_RULES = 100  # with_job and not_with_job, in a whole job; each reads every node
MAX_DEPENDENCIES = 1_000  # of a job or a group
MAX_TOTAL_DEPENDENCIES = 20_000  # among a job's groups
MAX_CRONS = 100
MAX_ID_BYTES = 255
MAX_NAME_BYTES = 200  # a task's name, with a suffix, is the name of its log files
MAX_PATTERN_BYTES = 4_096
MAX_RESOURCE = 2**31 - 1  # MHz or MB, so that sums over a node stay far inside 64 bits
MAX_DURATION_YEARS = 100  # so that now plus a duration fits 64 bits
MAX_PROBLEMS = 100
MIN_FRACTION = 0.001  # of a device, which is counted in thousandths
