"""A PostgreSQL failover that loses commits."""

import shutil
import subprocess

import psycopg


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
