"""A PostgreSQL failover that loses commits."""

import os
import shutil
import subprocess

import psycopg

from tests.support.services import Postgres
from tests.support.waiting import wait_until


class Standby:
    """A replica that hears nothing of its primary from the moment at which it is made."""

    def __init__(self, primary):
        self._primary = primary
        copy = [primary.programs / "pg_basebackup", "--dbname", primary.url, "--pgdata", "standby"]
        subprocess.run([*copy, "--checkpoint=fast", "--no-sync"], cwd=primary.folder, check=True, **primary.run_as)
        (primary.folder / "standby/standby.signal").touch()

    def take_over(self):
        """The primary crashes, and the replica is promoted at its address."""
        primary = self._primary
        primary.stop()
        shutil.rmtree(primary.folder / "data")
        (primary.folder / "standby").rename(primary.folder / "data")
        primary.start()
        with psycopg.connect(primary.url, autocommit=True) as database:
            assert database.execute("select not pg_is_in_recovery() or pg_promote()").fetchone() == (True,)


class Replica(Postgres):
    """A server of its own that streams from its primary, so it can be cut off under load and both can be read."""

    def __init__(self, primary):
        super().__init__()
        self._primary = primary

    def prepare(self):
        if self.run_as:
            os.chown(self.folder, self.run_as["user"], self.run_as["group"])
        copy = [self.programs / "pg_basebackup", "--dbname", self._primary.url, "--pgdata", "data"]
        copy += ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run(copy, cwd=self.folder, check=True, **self.run_as)

    def cut_off(self):
        """It gets all that the primary has committed so far, and soon after that nothing more."""
        with psycopg.connect(self._primary.url) as primary:
            position = primary.execute("select pg_current_wal_lsn()").fetchone()
        with psycopg.connect(self.url, autocommit=True) as database:

            def holds(condition, values=None):
                return database.execute(f"select {condition}", values).fetchone()[0]

            wait_until(lambda: holds("pg_last_wal_receive_lsn() >= %s", position), 60, "the replica to catch up")
            database.execute("alter system set primary_conninfo = ''")
            database.execute("select pg_reload_conf()")
            wait_until(lambda: holds("not exists (select from pg_stat_wal_receiver)"), 60, "replication to stop")

    def promote(self):
        with psycopg.connect(self.url, autocommit=True) as database:
            assert database.execute("select pg_promote()").fetchone() == (True,)

    def change_places(self):
        """Each goes on at the other's address. The primary has crashed, and this one stays down until it is started."""
        self.stop()
        ours, theirs, aside = self.folder / "data", self._primary.folder / "data", self.folder / "aside"
        theirs.rename(aside)
        ours.rename(theirs)
        aside.rename(ours)
        self._primary.start()
