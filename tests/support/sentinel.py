"""A Redis master and its replica, watched by sentinels."""

import contextlib
from urllib.parse import quote

import redis

from tests.support.services import Redis
from tests.support.waiting import wait_until

MASTER_NAME = "agents"


class Configured(Redis):
    """Started from a file, which Sentinel rewrites, so it keeps its role across a restart."""

    def __init__(self, *lines, password=None):
        super().__init__()
        self.password, self._lines = password, [*lines, *([f'requirepass "{password}"'] if password else [])]

    def prepare(self):
        (self.folder / "redis.conf").write_text("\n".join(["bind 127.0.0.1", f"port {self.port}", *self._lines, ""]))

    def command(self):
        return [self.program, self.folder / "redis.conf"]

    def answers(self):
        with contextlib.suppress(redis.RedisError):
            return self.ask("PING")
        return False

    def ask(self, *command):
        with redis.from_url(self.url, password=self.password, protocol=2, decode_responses=True) as client:
            return client.execute_command(*command)


class _Watcher(Configured):
    def command(self):
        return [*super().command(), "--sentinel"]


class Sentinel(contextlib.ExitStack):
    """`master` and `replica` change places at each failover. `url` lists all the `sentinels`.

    An election needs most of the sentinels alive, so a test that stops one and kills the master asks for three.
    """

    def __init__(self, sentinels=1, password=None, sentinel_password=None, down_after=1.0):
        super().__init__()
        data = ['save ""', "repl-diskless-sync-delay 0", *([f'masterauth "{password}"'] if password else [])]
        self.master = Configured(*data, password=password)
        self.replica = Configured(*data, f"replicaof 127.0.0.1 {self.master.port}", password=password)
        watch = [
            f"sentinel monitor {MASTER_NAME} 127.0.0.1 {self.master.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {MASTER_NAME} {int(down_after * 1000)}",
            f"sentinel failover-timeout {MASTER_NAME} 5000",
            *([f'sentinel auth-pass {MASTER_NAME} "{password}"'] if password else []),
        ]
        self.sentinels = [_Watcher(*watch, password=sentinel_password) for _ in range(sentinels)]
        login = f":{quote(password, safe='')}@" if password else ""
        self.hosts = ";".join(f"sentinel://{login}127.0.0.1:{each.port}/0" for each in self.sentinels)
        self.url = f"{self.hosts}?master_name={MASTER_NAME}"
        if sentinel_password:
            self.url += f"&sentinel_password={quote(sentinel_password, safe='')}"

    def __enter__(self):
        with contextlib.ExitStack() as starting:
            starting.enter_context(self.master)
            starting.enter_context(self.replica)
            wait_until(self._replicates, 60, "the replica to follow")  # or the sentinels would learn of it 10 s later
            for each in self.sentinels:
                starting.enter_context(each)
            self.push(starting.pop_all())
        return self

    def fail_over(self, kill=True):
        """Returns once every live sentinel names the replica as master. A master that was killed stays down.

        Without `kill`, the old master goes on taking writes until the sentinels demote it, about 10 s later.
        """
        wait_until(self._is_ready, 60, "the sentinels to know the replica and each other")
        if kill:
            self.master.stop()
        else:
            wait_until(self._ask_for_failover, 60, "a sentinel to start the failover")
        wait_until(lambda: self._all_name(self.replica), 90, "the replica to be promoted")
        self.master, self.replica = self.replica, self.master

    def rejoin(self):
        """Makes the old master a replica now, starting it if need be. Its clients stay connected."""
        if self.replica.process.poll() is not None:
            self.replica.start()
        self.replica.ask("REPLICAOF", "127.0.0.1", self.master.port)
        wait_until(self._replicates, 60, "the old master to follow the new one")

    def wait_for_switch(self):
        """redis-py finds a master in `SENTINEL MASTERS`, which names the old one until the failover's very end."""

        def switched():
            return {each.ask("SENTINEL MASTER", MASTER_NAME)["port"] for each in self._alive()} == {self.master.port}

        wait_until(switched, 60, "the sentinels to end the failover")

    def _alive(self):
        return [each for each in self.sentinels if each.process.poll() is None]

    def _replicates(self):
        return self.replica.ask("INFO").get("master_link_status") == "up"

    def _is_ready(self):
        def knows_all(sentinel):
            peers = sentinel.ask("SENTINEL MASTER", MASTER_NAME)["num-other-sentinels"]
            replicas = sentinel.ask("SENTINEL SLAVES", MASTER_NAME)
            fit = [each for each in replicas if each["flags"] == "slave" and each["master-link-status"] == "ok"]
            return fit and peers >= len(self._alive()) - 1

        return self._replicates() and all(map(knows_all, self._alive()))

    def _ask_for_failover(self):
        with contextlib.suppress(redis.ResponseError):  # the last one isn't over yet
            return self._alive()[0].ask("SENTINEL FAILOVER", MASTER_NAME)
        return False

    def _all_name(self, server):
        named = {each.ask("SENTINEL GET-MASTER-ADDR-BY-NAME", MASTER_NAME)[1] for each in self._alive()}
        return named == {server.port}
