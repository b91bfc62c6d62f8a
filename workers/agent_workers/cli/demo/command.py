"""`agent-workers demo`: kills one of two real workers in the middle of a run, and counts what ran."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from agent_core import RunStatus
from agent_core.models.by_name import default_model
from agent_core.models.names import MODEL_VARIABLE, chosen_id
from agent_workers.child import Child
from agent_workers.cli.demo.evidence import WORKER_VARIABLE, DemoFailed, Evidence
from agent_workers.cli.shared.children import READY, server_variables, start
from agent_workers.cli.shared.output import one_line, say
from agent_workers.cli.shared.signals import treat_signals_as_ctrl_c
from agent_workers.client.client import Client
from agent_workers.client.handle import RunHandle
from agent_workers.registry import export_dotenv
from agent_workers.settings import PREFIX, Settings
from agent_workers.transport.embedded_redis import embedded_redis

_LEASE_SECONDS = 4
"""Short enough to watch, and long enough that a live worker on a busy machine keeps its steps."""

_WHY_NOTHING_REPEATED = """
A call that has been committed never runs again. charge_card was still in flight,
and is marked at_most_once, so the model was told that its outcome is unknown.
Without that mark, an interrupted call is made again, with the same idempotency key."""


def demo(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A real model: PROVIDER:ID, or an id at OPENAI_BASE_URL. Default: AGENT_CORE_MODEL."
        ),
    ] = None,
) -> None:
    """Kill a worker in the middle of a run, and watch another finish it. Needs no server and no key."""
    treat_signals_as_ctrl_c()
    export_dotenv()
    if model is not None:
        os.environ[MODEL_VARIABLE] = model
    if model := chosen_id():
        default_model().check()
    for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
        del os.environ[name]  # the demo must not pick up the settings of the user's own fleet

    from agent_workers.cli.demo import agents  # picks its model when it is imported

    redis_name, redis = embedded_redis()
    say(f"Starting two Celery workers on {redis_name} and SQLite…", "bold")
    if model:
        say(f"The model is {one_line(model)}. The hotel and the bank are made up.", "dim")
    else:
        say("The model is scripted. For a real one: --model ID", "dim")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(server_variables(folder, stack.enter_context(redis)))
        workers = {
            name: stack.enter_context(_start(name, agents.__name__, folder)) for name in ("worker-1", "worker-2")
        }
        for worker in workers.values():
            worker.wait_for_line(READY)

        say(f"\n> {agents.QUESTION}\n", "cyan")
        run = stack.enter_context(Client(settings=Settings(_env_file=None))).submit(agents.agent, agents.QUESTION)
        evidence = Evidence(folder)
        _watch_and_kill(run, workers, evidence)
        say(f"\n{run.result().content}\n", "cyan")
        say(f"Counted inside the calls: {evidence.check()}", "bold green")
    say(_WHY_NOTHING_REPEATED)


def _start(name: str, module: str, folder: Path) -> Child:
    env = {**os.environ, WORKER_VARIABLE: name, f"{PREFIX}LEASE_SECONDS": str(_LEASE_SECONDS)}
    return start(name, "worker", "--agents", module, "--name", name, env=env, folder=folder)


def _watch_and_kill(run: RunHandle, workers: dict[str, Child], evidence: Evidence) -> None:
    """Prints each call until the run ends, and kills the worker that charges the card."""
    shown, killed, has_ended = 0, None, False
    while not has_ended:
        time.sleep(0.05)
        # The calls are read last, so that they include the charge and, once the run has ended, all the others.
        has_ended = run.status() not in (RunStatus.pending, RunStatus.running)
        is_charged, calls = bool(evidence.charges), evidence.calls
        for call in calls[shown:]:
            say(f"{call.worker}  {call.kind:<5}  {call.name}")
        shown = len(calls)
        if is_charged and not killed:
            killed = next(call.worker for call in calls if call.name == "charge_card")
            workers[killed].close()
            say(f"{killed}  killed with SIGKILL, after the charge and before the call returned", "bold red")
            say(f"          its lease runs out within {_LEASE_SECONDS} s…", "dim")
        for name, worker in workers.items():
            if name != killed and worker.exit_code is not None:
                raise DemoFailed(f"{name} exited by itself, with code {worker.exit_code}.")
