"""Why an open step hasn't finished, in plain words."""

from __future__ import annotations

from dataclasses import dataclass, replace

from agent_core.values.gate import Gate
from agent_workers.ledger.fleet import WorkerInfo
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Step, StepStatus
from agent_workers.ui.formats import counted, duration


@dataclass(frozen=True)
class Reason:
    words: str
    alarming: bool = False
    """Time alone won't mend it."""
    run_id: str | None = None
    """The run to look at."""


@dataclass(kw_only=True)
class Circumstances:
    now: float
    agent: str
    workers: list[WorkerInfo]
    decision: str | None
    """The run that has the session's turn."""
    redis_reachable: bool

    def explain(self, step: Step) -> Reason | None:
        """None for a step that is being worked on, or whose member is."""
        if step.status == StepStatus.waiting:
            return None
        if step.status == StepStatus.running:
            silent = f"Worker {step.worker} has fallen silent. A live worker will take the step back."
            return None if step.due > self.now else self._with_obstacle(Reason(silent, alarming=True), step)
        reason = self._held_back(step)
        return self._with_obstacle(reason, step) if reason else self._obstacle(step) or self._in_queue(step)

    def _held_back(self, step: Step) -> Reason | None:
        if step.status == StepStatus.queued:
            return Reason("Waiting for its turn: an earlier run of this session is still going.", run_id=self.decision)
        if step.status == StepStatus.gated:
            return Reason(f"Waiting for room under its limit: {_limits(Gate.model_validate_json(step.gate or ''))}.")
        if step.status == StepStatus.delayed and step.failures and not step.reason:
            left = duration(max(step.due - self.now, 0))
            return Reason(f"Backing off after {counted(step.failures, 'failed attempt')}. The next is due in {left}.")
        return None

    def _in_queue(self, step: Step) -> Reason:
        if step.reason:
            return Reason(f"Waiting for a worker that can take it. {step.reason}", alarming=True)
        if step.status == StepStatus.delayed:
            return Reason("A worker that is stopping or lacks the agent passed it up. It will be offered again.")
        lost = f" It has lost {counted(step.lost, 'worker')} so far." if step.lost else ""
        workers = counted(len(self._serving(step)), "live worker")
        return Reason(f"Waiting for a free slot in queue “{step.queue}”, which has {workers}.{lost}")

    def _obstacle(self, step: Step) -> Reason | None:
        serving = self._serving(step)
        if not serving:
            words = f"No live worker serves queue “{step.queue}”. Start one with --queues {step.queue}."
        elif step.kind != NOTIFICATION and not any(self.agent in worker.agents for worker in serving):
            words = f"No live worker on queue “{step.queue}” has the agent “{self.agent}”. Check their --agents."
        elif not self.redis_reachable:
            words = "The gateway can't reach Redis, which carries steps to workers. The run goes on once it is back."
        else:
            return None
        return Reason(words, alarming=True)

    def _with_obstacle(self, reason: Reason, step: Step) -> Reason:
        obstacle = self._obstacle(step)
        return replace(reason, words=f"{reason.words} {obstacle.words}", alarming=True) if obstacle else reason

    def _serving(self, step: Step) -> list[WorkerInfo]:
        return [worker for worker in self.workers if step.queue in worker.queues]


def _limits(gate: Gate) -> str:
    limits = [
        gate.rate and f"a rate of {gate.rate}",
        gate.tokens_per_minute and f"{gate.tokens_per_minute:,} tokens a minute",
        gate.concurrency and f"{counted(gate.concurrency, 'call')} at a time",
    ]
    return " and ".join(str(limit) for limit in limits if limit)
