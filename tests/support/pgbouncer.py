"""A real PgBouncer in transaction mode."""

import contextlib
import os
import shutil
import textwrap

import psycopg

from tests.support.services import NotInstalled, Server


class PgBouncer(Server):
    """Stands before every database of a `Postgres`. Keywords are further settings of PgBouncer's.

    Server connections take turns, so whatever a client leaves on one is soon met by another client.
    """

    def __init__(self, postgres, **settings):
        super().__init__()
        self._server_port, self.run_as = postgres.port, postgres.run_as
        self._settings = {"default_pool_size": 10, "max_client_conn": 1000, "server_round_robin": 1, **settings}
        self.url = self.url_for(postgres.url)
        self.program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        if not self.program:
            raise NotInstalled("PgBouncer is not installed. On Debian: apt-get install pgbouncer")

    def url_for(self, direct_url):
        """The URL of the same database, through the pooler."""
        return direct_url.replace(f":{self._server_port}/", f":{self.port}/")

    def prepare(self):
        if self.run_as:
            os.chown(self.folder, self.run_as["user"], self.run_as["group"])
        (self.folder / "users.txt").write_text('"postgres" ""\n')
        fixed = f"""
            [databases]
            * = host=127.0.0.1 port={self._server_port}
            [pgbouncer]
            listen_addr = 127.0.0.1
            listen_port = {self.port}
            unix_socket_dir =
            auth_type = trust
            auth_file = users.txt
            admin_users = postgres
            pool_mode = transaction
            log_connections = 0
            log_disconnections = 0
        """
        given = "".join(f"{name} = {value}\n" for name, value in self._settings.items())
        (self.folder / "pgbouncer.ini").write_text(textwrap.dedent(fixed) + given)

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            self.administer("SHOW VERSION")
            return True
        return False

    def administer(self, command):
        """Runs a command of PgBouncer's console, such as PAUSE or RECONNECT."""
        console = f"postgresql://postgres@127.0.0.1:{self.port}/pgbouncer"
        with psycopg.connect(console, autocommit=True, connect_timeout=2) as connection:
            connection.execute(command)
