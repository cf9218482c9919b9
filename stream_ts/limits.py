"""Every bound on input and state. docs/guarantees.md says what happens past each."""

EVENT_BYTES = 512 * 1024
NAME_CHARS = 256
ID_CHARS = 1024
SLATE_LENGTH = 64
REWARD_VALUE = 1e15
PAYLOAD_BYTES = 16 * 1024
URL_CHARS = 2048
GOALS = 16

# For each partition, or for one `Engine`.
EXPERIMENTS = 50_000
WINDOW_LENGTHS = 10_000
PARKED_BYTES = 256 * 1024 * 1024
METRIC_SERIES = 200_000

# For each experiment. Only the arms in its settings count.
ARMS = 10_000
SEGMENTS = 10_000
ARMS_TIMES_SEGMENTS = 200_000
WAITING_PER_WINDOW = 2_000_000
WAITING_PER_ID = 256
VISITS_PER_USER = 256
PAYMENTS = 128  # For each decision. Older ones are merged.

# A reject carries at most this much of the original event.
REJECT_BYTES = 4 * 1024 * 1024
