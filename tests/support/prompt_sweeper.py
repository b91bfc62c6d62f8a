"""A worker whose agents import this takes back an expired step at once.

Normally it first waits for a whole lease of its own heartbeat, which would make a test with a long lease slow.
"""

import math

from agent_workers.worker.leases import Leases

assert isinstance(Leases.healthy_for, property)
Leases.healthy_for = math.inf
