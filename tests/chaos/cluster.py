"""Three workers and their servers, and the faults that can befall them."""

import signal
import time
from contextlib import contextmanager

import psycopg

from tests.support.waiting import wait_until

PATIENCE = 120


class Cluster:
    def __init__(self, fleet, postgres, redis):
        self.fleet, self.postgres, self.redis = fleet, postgres, redis
        self.workers, self._started = [], 0
        self._connection = None

    def replenish(self):
        """Starts workers in the place of those that have exited."""
        self.workers = [worker for worker in self.workers if worker.process.poll() is None]
        while len(self.workers) < 3:
            self._started += 1
            self.workers.append(self.fleet.worker(f"w{self._started}", agents="tests.chaos.agents", wait=False))

    def await_workers(self):
        for worker in self.workers:
            worker.wait_for(" ready")

    def column(self, query, *parameters):
        if self._connection is None:
            self._connection = psycopg.connect(self.postgres.url, autocommit=True)
        return [row[0] for row in self._connection.execute(query, parameters)]

    def disconnect(self):
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def busy_workers(self):
        names = self.column("select worker from aw_steps where status = 'running' and kind in ('tool', 'model')")
        return [worker for worker in self.workers if worker.name in names]

    def recovery(self):
        """Seconds until every step that is now claimed or sent has been committed."""
        began = time.monotonic()
        open_now = self.column("select id from aw_steps where status in ('ready', 'running')")

        def recovered():
            time.sleep(0.05)
            return not self.column("select id from aw_steps where id = any(%s) limit 1", open_now)

        wait_until(recovered, PATIENCE, "the steps that were open at the fault")
        return time.monotonic() - began

    # Each fault yields at the moment from which recovery is counted.

    @contextmanager
    def kill(self, victim):
        victim.kill()
        yield

    @contextmanager
    def freeze(self, victim):
        """It wakes with outcomes for steps that others have done since."""
        victim.process.send_signal(signal.SIGSTOP)
        yield
        victim.process.send_signal(signal.SIGCONT)

    @contextmanager
    def terminate(self, victim):
        victim.process.terminate()
        yield
        assert victim.process.wait(PATIENCE) == 0, victim.output

    @contextmanager
    def wipe_redis(self, _):
        self.redis.restart()
        yield

    @contextmanager
    def crash_postgres(self, _):
        self.disconnect()
        self.postgres.restart()
        yield

    @contextmanager
    def kill_all(self, _):
        for worker in self.workers:
            worker.kill()
        self.replenish()
        wait_until(lambda: any(" ready" in worker.output for worker in self.workers), PATIENCE, "a worker to start")
        yield


FAULTS = {
    "kill -9": Cluster.kill,
    "SIGSTOP, SIGCONT": Cluster.freeze,
    "SIGTERM": Cluster.terminate,
    "Redis restarted empty": Cluster.wipe_redis,
    "PostgreSQL restarted": Cluster.crash_postgres,
    "all workers killed": Cluster.kill_all,
}
