"""Why work isn't moving."""

from __future__ import annotations

import shlex
import time

from agent_workers.cli.output import remark
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import UnknownAgent
from agent_workers.ledger import fleet
from agent_workers.ledger.fleet import WorkerInfo
from agent_workers.ledger.rows import StepStatus
from agent_workers.views import StepInfo


def check_fleet(backend: DirectBackend, agent: str) -> None:
    """A program may submit ahead of its workers, but a person would rather hear at once that nothing will happen."""
    backend.broker.check()
    if not backend.agents():
        raise UnknownAgent(
            f"No worker has registered agent {agent!r}, or any other. Start one: agent-workers worker --agents MODULE"
        )
    if lack := _lack(fleet.alive(backend.ledger), agent, backend.shared.profile(agent).queue):
        remark(f"Waiting: {lack}", "yellow")


def why_waiting(step: StepInfo, agent: str, workers: list[WorkerInfo]) -> str | None:
    """None for a step that has ended, or that is being worked on."""
    lack = _lack(workers, agent, step.queue) if step.queue else None
    match step.status:
        case StepStatus.queued:
            return "waits for an earlier run of its session"
        case StepStatus.delayed | StepStatus.ready if not lack and step.reason:
            return f"waits for a worker that can take it. {step.reason}"
        case StepStatus.delayed if not lack and step.not_before:
            return f"backs off for another {max(step.not_before.timestamp() - time.time(), 0):.1f} s"
        case StepStatus.gated:
            return "waits for room under a rate limit or max_concurrency"
        case StepStatus.ready | StepStatus.delayed:
            return lack or f"waits for a free slot on queue {step.queue}"
        case StepStatus.running if all(worker.name != step.worker for worker in workers):
            return "its worker has fallen silent, so a live one will take the step back"
        case _:
            return None


def _lack(workers: list[WorkerInfo], agent: str, queue: str) -> str | None:
    serving = [worker for worker in workers if queue in worker.queues]
    if not serving:
        return f"no live worker serves queue {queue}. Start one with --queues {shlex.quote(queue)}"
    if all(agent not in worker.agents for worker in serving):
        return f"no live worker on queue {queue} has agent {agent}. Add its module to --agents"
    return None
