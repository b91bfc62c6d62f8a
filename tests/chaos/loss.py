"""Exactly what a failover lost, from the ledgers of both servers."""

from dataclasses import dataclass

import psycopg

SEQUENCE_SKIP = 32
"""A promoted replica skips at most this many numbers of a sequence, and then gives out those that were lost."""


@dataclass
class Contents:
    """Of one ledger, which nothing is changing."""

    tenants: dict[int, str]
    """By the key of each run, members included."""
    runs: set[tuple[str, str]]
    """The tenant and id of each top-level run."""
    entries: set[tuple[int, int]]
    claims: dict[tuple[int, int], int]
    """For each run's key and effect, the number of its latest claim."""

    @classmethod
    def read(cls, url):
        claims = """
            select run, effect, attempt from aw_journal_entries
            union all select run, effect, failures + attempt from aw_steps
        """
        with psycopg.connect(url) as database:
            return cls(
                tenants=dict(database.execute("select id, tenant from aw_runs").fetchall()),
                runs=set(database.execute("select tenant, run_id from aw_runs where root is null")),
                entries=set(database.execute("select root, entry from aw_journal_entries")),
                claims={(run, effect): number for run, effect, number in database.execute(claims)},
            )


class Loss:
    def __init__(self, old, new, time):
        self.time = time
        """By then the old primary had crashed, and the new one had taken no claim."""
        self.tenants = {key: tenant for key, tenant in old.tenants.items() if key not in new.tenants}
        self.runs = old.runs - new.runs
        self.commits = len(old.entries - new.entries)
        self.commits_of_surviving_runs = sum(root in new.tenants for root, _ in old.entries - new.entries)
        self._claims = {
            effect: range(new.claims.get(effect, 0) + 1, number + 1)
            for effect, number in old.claims.items()
            if number > new.claims.get(effect, 0)
        }

    def took_the_claim_of(self, execution):
        """If so, the surviving ledger can't know that the call was ever begun."""
        lost = self._claims.get((execution.run, execution.effect), ())
        return execution.claim in lost and execution.claimed_at < self.time
