# Flower's settings for a fleet:
#
#     FLOWER_BASIC_AUTH=user:password agent-workers flower --conf config/flowerconfig.py
#
# Any option of Flower's may stand here. Keep the password in the environment, not in this file.

# Off loopback, Flower doesn't start without a password. Put it behind a proxy that speaks TLS.
address = "0.0.0.0"
port = 5555

# Flower holds its tasks in memory, and forgets the oldest. The ledger keeps every step regardless.
max_tasks = 50_000

# The column kwargs holds the run id.
tasks_columns = "name,state,kwargs,received,runtime,retries,worker,uuid"

# Seconds after which a stopped worker leaves the list and the metrics.
purge_offline_workers = 600

# Seconds, for the histogram at /metrics. Model calls and tools take longer than most tasks.
task_runtime_metric_buckets = [0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, float("inf")]

# True takes away every button, Revoke included.
read_only = False
