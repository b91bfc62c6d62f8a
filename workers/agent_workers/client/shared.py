"""What the direct backends of all tenants in a process share."""

from __future__ import annotations

import os
import time

from agent_core.values.options import LONGEST_NAME, is_name
from agent_workers.client.request import quoted
from agent_workers.errors import UnknownAgent
from agent_workers.ledger import directory
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import Profile
from agent_workers.ledger.tenants import CachedLimits
from agent_workers.registry import DEFAULT_QUEUE
from agent_workers.settings import Settings
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams.hub import Hub

_PROFILE_SECONDS = 5


class Connections:
    """The ledger and Redis, with the agents' profiles and the tenants' limits as they were last read."""

    def __init__(self, settings: Settings, ledger: Ledger | None = None, broker: Broker | None = None) -> None:
        self.ledger = ledger or Ledger(settings.database)
        self.broker = broker or Broker(settings.redis, settings.events_ttl_seconds)
        self.limits = CachedLimits(self.ledger)
        self._hubs: dict[int, Hub] = {}
        self._profiles: dict[str, Profile] = {}
        self._profiles_at = float("-inf")

    @property
    def hub(self) -> Hub:
        return self._hubs.get(os.getpid()) or self._hubs.setdefault(os.getpid(), Hub(self.broker))

    def profile(self, agent: str) -> Profile:
        """Returns the agent's profile, or raises `UnknownAgent`.

        While no worker has registered yet, any valid name gets a default profile, since callers may start before the
        fleet.
        """
        if agent not in self._profiles or time.monotonic() - self._profiles_at > _PROFILE_SECONDS:
            self._profiles, self._profiles_at = directory.profiles(self.ledger), time.monotonic()
        gets_default_profile = not self._profiles and len(agent) <= LONGEST_NAME
        if not (agent in self._profiles or gets_default_profile) or not is_name(agent):
            known = ", ".join(self._profiles) or "none"
            raise UnknownAgent(f"No worker has registered agent {quoted(agent)} (known: {known}). Check its --agents.")
        profile = self._profiles.get(agent) or Profile(name=agent, queue=DEFAULT_QUEUE)
        self.broker.lists = profile.lists
        return profile
