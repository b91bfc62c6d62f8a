"""The child processes of `dev`: its workers, the gateway and Flower."""

from __future__ import annotations

import time

from rich.text import Text

from agent_core.support.terminal import printable
from agent_workers.child import LOOPBACK, Child
from agent_workers.cli.shared.children import READY, start
from agent_workers.cli.shared.output import one_line, out, say
from agent_workers.errors import SetupError

_LISTENING = f" is ready at http://{LOOPBACK}:"
_SERVER_STOP_SECONDS = 10
"""Longer than the gateway waits for its open requests."""


class Supervisor:
    """Starts and replaces the children. Old workers serve until new ones are ready, so a broken edit stops nothing."""

    def __init__(self, env: dict[str, str], size: int) -> None:
        self._env, self._size = env, size
        self._children: list[Child] = []
        self._servers: list[Child] = []
        self._workers: list[Child] = []
        self._stopping: list[Child] = []
        self._started = 0

    def open(self, ports: dict[str, int]) -> str:
        """Starts the workers, and the servers on these ports. Returns the workers' agents and queues, as text."""
        self._start_server("serve", ports["serve"])
        offered = self._replace_workers()  # waited for first, since the user's module is the likeliest to fail
        self._start_server("flower", ports["flower"])  # last, since it asks about the workers as it starts
        for server in self._servers:
            server.wait_for_line(_LISTENING)
        return offered

    def reload(self, reason: str) -> None:
        say(f"{reason}. Reloading…", "dim")
        try:
            say(f"Reloaded: {self._replace_workers()}", "green")
        except SetupError as error:
            say(f"Not reloaded: {one_line(error)}", "red")
            say("The earlier code goes on serving." if self._workers else "Runs wait for the next edit.", "yellow")

    def poll(self) -> None:
        """Passes on what the children print, and replaces a worker that has died."""
        for child in self._children.copy():
            self._relay(child)
            if child.exit_code is None:
                continue
            ending = f"{child.name} exited with code {child.exit_code}"
            was_serving, was_expected = child in self._workers, child in self._stopping
            self._forget(child)
            if was_serving:
                self.reload(ending)
            elif not was_expected:
                say(f"{ending}.", "red")

    def drain(self, seconds: float) -> None:
        """Gives the workers this long to finish their steps. The servers stop after them, so readers get it all."""
        self._stop_workers()
        _wait_for_exits(self._stopping, seconds)
        for server in self._servers:
            server.terminate()
        _wait_for_exits(self._servers, _SERVER_STOP_SECONDS)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _replace_workers(self) -> str:
        names = [f"dev-{self._started + number + 1}" for number in range(self._size)]
        new = [self._start(name, "worker", "--name", name, "--queues", "*") for name in names]
        self._started += self._size
        try:
            ready = [worker.wait_for_line(READY) for worker in new]
        except SetupError:
            for worker in new:
                self._forget(worker)
            raise
        self._stop_workers()
        self._workers = new
        return ready[0].partition(READY)[2].removeprefix("agents ").removesuffix(".")

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.terminate()
        self._stopping, self._workers = self._stopping + self._workers, []

    def _start_server(self, command: str, port: int) -> None:
        self._servers.append(self._start(command, command, "--host", LOOPBACK, "--port", str(port)))

    def _start(self, name: str, *arguments: str) -> Child:
        self._children.append(child := start(name, *arguments, env=self._env))
        return child

    def _forget(self, child: Child) -> None:
        child.close()
        for group in (self._children, self._workers, self._stopping):
            if child in group:
                group.remove(child)

    def _relay(self, child: Child) -> None:
        for line in child.take_lines():
            if not (line.startswith((f"Worker {child.name}{READY}", "worker: Warm shutdown")) or _LISTENING in line):
                out.print(Text.assemble((f"{child.name} │ ", "dim"), printable(line)), soft_wrap=True)


def _wait_for_exits(children: list[Child], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for child in children:
        child.wait(max(deadline - time.monotonic(), 0))
