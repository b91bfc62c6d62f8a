"""A child process that can't outlive its parent."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from agent_workers.errors import SetupError

LOOPBACK = "127.0.0.1"

# The shell becomes the program, and leaves behind a watcher of the pipe from the parent. However the parent ends,
# `kill -9` included, the pipe closes, and the watcher kills the program's process group.
_TETHER = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'
_START_SECONDS = 180


class Child:
    """A child process in its own POSIX session. Ctrl-C reaches only the parent, which stops its children in order."""

    def __init__(
        self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None, folder: Path | None = None
    ) -> None:
        self.name = name
        self._lines: deque[str] = deque(maxlen=10_000)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, name, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=env,
            cwd=folder,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, name=f"{name}-output", daemon=True)
        self._reader.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def take_lines(self) -> list[str]:
        """The lines that the child has printed since the last call."""
        return [self._lines.popleft() for _ in range(len(self._lines))]

    def wait_for_line(self, text: str) -> str:
        """Returns the first line that contains the text. If the child exits first, raises with its last line."""
        deadline = time.monotonic() + _START_SECONDS
        while not (found := [line for line in self._lines.copy() if text in line]):
            if self.exit_code is not None:
                self.close()
                last = self._lines[-1] if self._lines else f"{self.name} exited with code {self.exit_code}."
                raise SetupError(last.removeprefix("Error: "))
            if time.monotonic() > deadline:
                raise SetupError(f"{self.name} didn't start within {_START_SECONDS} s.")
            time.sleep(0.02)
        return found[0]

    def terminate(self) -> None:
        self._process.terminate()

    def wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def close(self) -> None:
        """Kills the child, and every process that it started."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.stdin.close()
            self._process.wait()
            self._reader.join(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if line.strip():
                    self._lines.append(line.rstrip())


def free_port(wanted: int = 0) -> int:
    """Returns `wanted` if that port is free, and raises `OSError` if not. For 0, returns any free port."""
    with socket.create_server((LOOPBACK, wanted)) as probe:
        return int(probe.getsockname()[1])
