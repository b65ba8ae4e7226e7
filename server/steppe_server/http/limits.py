"""What HTTP clients may cost an agent."""

MIB = 1 << 20

MAX_REQUESTS = 10_000  # in progress at once, blocking queries and streams included
MAX_BODY_BYTES = 16 * MIB
MAX_HELD_BODY_BYTES = 128 * MIB  # of all requests in progress
MAX_URL_BYTES = 64 * 1024
MAX_EXEC_FRAME_BYTES = MIB
STALL_TIMEOUT_S = 30.0  # for a client that stops sending its body or reading its answer

MAX_FILTER_CHARACTERS = 16_384
MAX_FILTER_NESTING = 64
MAX_FILTER_PATTERNS = 32
MAX_FILTER_STEPS = 50_000  # comparisons made on one object

SLICE_S = 0.01  # of work on one list before the loop gets a turn
