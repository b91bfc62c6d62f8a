"""`agent-workers demo`: one run across two real workers, on servers that last as long as it does."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from agent_core.local.printing import LastScreenful
from agent_core.models.by_name import default_model
from agent_core.models.names import MODEL_VARIABLE, chosen_id
from agent_core.support.terminal import printable
from agent_workers.cli.shared.children import server_variables, start
from agent_workers.cli.shared.narration import RunText, narrate
from agent_workers.cli.shared.output import one_line, out, say
from agent_workers.cli.shared.signals import treat_signals_as_ctrl_c
from agent_workers.cli.shared.tree import TreeDrawing
from agent_workers.cli.worker import READY
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from agent_workers.registry import DEFAULT_QUEUE, export_dotenv
from agent_workers.settings import PREFIX, Settings
from agent_workers.transport.embedded_redis import embedded_redis


def demo(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A real model: PROVIDER:ID, or an id at OPENAI_BASE_URL. Default: AGENT_CORE_MODEL."
        ),
    ] = None,
) -> None:
    """Watch a run cross two workers. Needs no server and no key."""
    from agent_workers.cli.demo import agents as demo_agents

    treat_signals_as_ctrl_c()
    export_dotenv()
    if model is not None:
        os.environ[MODEL_VARIABLE] = model
    if model := chosen_id():
        default_model().check()
    for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
        del os.environ[name]  # the demo must not pick up the settings of the user's own fleet

    redis_name, redis = embedded_redis()
    say(f"Starting two Celery workers on {redis_name} and SQLite…", "bold")
    if model:
        say(f"The model is {one_line(model)}. The tools' answers are made up.", "dim")
    else:
        say("The model is scripted, its 429 included. For a real one: --model ID", "dim")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(server_variables(folder, stack.enter_context(redis)))
        env = {**os.environ, f"{PREFIX}AGENTS": demo_agents.__name__}
        queues = {"worker-1": DEFAULT_QUEUE, "worker-2": f"{DEFAULT_QUEUE},{demo_agents.GUIDE_QUEUE}"}
        workers = [
            stack.enter_context(start(name, "worker", "--name", name, "--queues", served, env=env, folder=folder))
            for name, served in queues.items()
        ]
        for worker in workers:
            worker.wait_for_line(READY)

        backend = stack.enter_context(closing(DirectBackend(Settings(_env_file=None))))
        out.print(Text(f"\n> {demo_agents.QUESTION}\n", "cyan"))
        run_id = backend.submit("planner", RunRequest(demo_agents.QUESTION, stream=True)).run_id
        (_draw_live if out.is_terminal else _narrate_then_draw)(backend, run_id)
        if failure := backend.wait(run_id, None).failure:
            raise failure.exception()
    say("\nEach step was committed to the ledger, so a lost worker loses none of them.", "dim")
    say("Now with an agent of your own: agent-workers dev --agents MODULE", "dim")


def _draw_live(backend: DirectBackend, run_id: str) -> None:
    """For a terminal: redraws the run's tree and its answer while the run goes on."""
    so_far = RunText()

    def picture() -> RenderableType:
        return Group(TreeDrawing(backend, run_id), Text(f"\n{printable(so_far.answer.draft)}", "bold"))

    with Live(console=out, get_renderable=lambda: LastScreenful(picture()), transient=True, refresh_per_second=10):
        for event in backend.events(run_id, None):
            so_far.take(event)
    out.print(picture())


def _narrate_then_draw(backend: DirectBackend, run_id: str) -> None:
    """For a pipe, which can't be redrawn: prints the steps as they happen, and the tree at the end."""
    narrate(backend.events(run_id, None), RunText())
    out.print("", TreeDrawing(backend, run_id), sep="\n")
