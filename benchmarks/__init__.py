"""This project against its peers, on the same PostgreSQL, Redis and model server.

`targets` says what is compared, and `trials` runs one contender on one workload. It does so by starting a
script of `drivers/`, which measures itself with `workloads` or `in_process` and prints one line of JSON.
A peer's script pins its own dependencies, and uv gives it an environment of its own in `.cache/peers`.
`results` turns the trials into medians, and publishes them.
"""
