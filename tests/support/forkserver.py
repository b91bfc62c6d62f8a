"""Starts a Python program in milliseconds, by forking an interpreter that has already done the slow imports.

A new interpreter spends two seconds importing what a worker needs, and the tests start some two hundred. A forked
program is still a real process: it has its own session, folder, environment and streams, takes signals, and at its
end waits for its threads and runs its exit handlers. A test of what a program imports, of its memory, or of what
Python destroys after those handlers, uses `subprocess` instead.

    test --request--> server --fork--> waiter --fork--> program
      ^---------- pid, then exit code ----+
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

WORKERS = (
    "agent_core.testing",
    "agent_workers.celery_app.app",
    "agent_workers.cli.worker",
    "agent_workers.client.client",
    "alembic.command",
    "alembic.config",
    "celery.bin.celery",
    "genai_prices.data",
    "jsonschema",
    "limits",
    "psycopg",
    "rich.live",
    "rich.markdown",
    "rich.progress",
    "sqlalchemy.dialects.postgresql.psycopg",
)
"""What most programs of the tests import. Each such tuple of modules gets a server of its own.

None may import `cli/shared/output.py`, whose consoles find out at import whether they are on a terminal.
"""
WORKERS_AND_OPENAI = (*WORKERS, "agent_core.models.exchange")

GC_THRESHOLD = 50_000
"""The default, 700, suits a process that imports less."""

enabled = False
"""pytest turns it on. Benchmarks and `make chaos` measure programs, so theirs start as a user's would."""

interpreters = {sys.executable}
"""Those whose programs are forked. Each has servers of its own."""

_sending = threading.Lock()


def start(command, *, output, errors=None, input=None, cwd=None, env=None, preload=WORKERS):
    """Like `subprocess.Popen` with a new session. The streams are open files, and `errors` defaults to `output`."""
    command, env = [str(word) for word in command], dict(os.environ if env is None else env)
    with Path(os.devnull).open() as nothing:
        streams = {"stdin": input or nothing, "stdout": output, "stderr": errors or output}
        if not _can_fork(command):
            return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **streams)
        return Forked(command, str(Path(cwd or ".").absolute()), env, streams.values(), preload)


def run(command, *, input="", timeout=90, **options):
    """Like `subprocess.run` with text and captured output."""
    with contextlib.ExitStack() as stack:
        typed, output, errors = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
        typed.write(input)
        typed.seek(0)
        process = start(command, input=typed, output=output, errors=errors, **options)
        stack.callback(process.kill)
        code = process.wait(timeout)
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, code, output.read(), errors.read())


def output_of(command, **options):
    """Like `subprocess.check_output` with text."""
    done = run(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _can_fork(command):
    """Only `python FILE`, `python -m` and `python -c` can be forked. On macOS, system libraries don't survive it."""
    if not enabled or sys.platform != "linux" or command[0] not in interpreters:
        return False
    return command[1] in ("-m", "-c") or not command[1].startswith("-")


class Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, command, cwd, env, streams, preload):
        self.args, self.returncode = command, None
        self._waiter, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            request = json.dumps({"arguments": command[1:], "cwd": cwd, "env": env}).encode()
            with _sending:
                server = _server(command[0], preload)
                socket.send_fds(server, [request], [each.fileno() for each in (theirs, *streams)])
        self.pid = self._receive()

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not _has_input(self._waiter, timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._waiter:
                self.returncode = self._receive()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        answer = self._waiter.recv(32)
        assert answer, "The fork server has stopped. Its error is in the captured output."
        return int(answer)


def _has_input(connection, timeout):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(None if timeout is None else timeout * 1000))


@functools.cache
def _server(python, preload):
    """The socket of a server that has imported these modules."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        # With -P, this file's neighbours can't hide a program's own modules.
        # With -I, neither can our PYTHONPATH hide another interpreter's packages.
        command = [python, "-P" if python == sys.executable else "-I", __file__, *preload]
        server = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, start_new_session=True)
    atexit.register(lambda: (ours.close(), server.kill(), server.wait()))
    return ours


# The rest runs in the server and its children.


def _serve(preload):
    """Returns only in a program's process, with its request. The server exits when the tests' process does."""
    gc.disable()
    for module in preload:
        importlib.import_module(module)
    gc.freeze()  # A collection in a program would otherwise copy every page that it shares with the server.
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()
    assert threading.active_count() == 1, "An import started a thread, which a fork would lose."

    signal.signal(signal.SIGCHLD, _reap_waiters)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, descriptors, *_ = socket.recv_fds(requests, 1 << 20, 4)
            if not request:
                os._exit(0)
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    _fork_and_wait(*descriptors)
    return json.loads(request)


def _reap_waiters(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_and_wait(to_test, *streams):
    """Returns only in the child. The parent reports the child's exit code, which no other process could learn."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        os.setsid()
        os.write(to_test, b"%d" % os.getpid())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for descriptor in (to_test, *streams):
            os.close(descriptor)
        return
    try:
        for stream in streams:
            os.close(stream)
        os.write(to_test, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(arguments, cwd, env):
    """Does what `python ARGUMENTS` would do after its start."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # A stream object remembers whether its first file was a terminal, and whether it could seek.
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", buffering=1 if env.get("PYTHONUNBUFFERED") else -1, closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    match arguments:
        case ["-m", module, *rest]:
            sys.argv[:], sys.path[:0] = ["-m", *rest], [cwd]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            sys.argv[:], sys.path[:0] = ["-c", *rest], [""]
            main = sys.modules["__main__"] = types.ModuleType("__main__")
            exec(code, vars(main))
        case [script, *_]:
            script = Path(script).absolute()
            sys.argv[:], sys.path[:0] = arguments, [str(script.parent)]
            runpy.run_path(str(script), run_name="__main__")


def _main(preload):
    """Ends the program after its last exit handler. Python would go on to free each object, for a fifth of a second."""
    code = None

    @atexit.register  # The first to be registered runs last.
    def end_now():
        if isinstance(code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    request = _serve(preload)
    try:
        _become(**request)
        sys.exit()
    except SystemExit as stop:
        code = stop.code or 0
        raise


if __name__ == "__main__":
    _main(sys.argv[1:])
