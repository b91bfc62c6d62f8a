"""A command at a real terminal."""

import os
import pty
import re
import sys
import threading
from contextlib import contextmanager, suppress

from tests.support import forkserver
from tests.support.waiting import wait_until

COMMAND = [sys.executable, "-m", "agent_workers"]


class Terminal:
    def __init__(self, process, device):
        self.process, self._device, self._written = process, device, b""
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    @property
    def output(self):
        """All that was ever drawn, without its colours."""
        return re.sub(r"\x1b\[[0-9;]*m", "", self._written.decode(errors="replace"))

    @property
    def last_drawing(self):
        """What was printed after the last line was erased, and so stays."""
        return self.output.rpartition("\x1b[2K")[2]

    def wait_for(self, text):
        try:
            wait_until(lambda: text in self.output or not self.reader.is_alive(), 90)
        finally:
            assert text in self.output

    def answer(self, question, text):
        self.wait_for(question)
        os.write(self._device, f"{text}\n".encode())

    def finish(self):
        code = self.process.wait(90)
        self.reader.join(30)
        return code

    def _read(self):
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(self._device, 65536):
                self._written += chunk


@contextmanager
def at_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"} | variables
    with os.fdopen(theirs) as device:
        process = forkserver.start([*COMMAND, *arguments], input=device, output=device, env=env)
    terminal = Terminal(process, ours)
    try:
        yield terminal
    finally:
        process.kill()
        process.wait()
        terminal.reader.join(30)
        os.close(ours)
