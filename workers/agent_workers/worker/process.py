"""One worker process: it builds the worker's parts, and starts and stops their threads."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import redis

from agent_core.support.ids import new_id
from agent_workers.errors import Unavailable
from agent_workers.ledger import directory, fleet, formats, interruptions
from agent_workers.ledger.claims import LeaseOwner
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.gates import Gates
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.rows import Step
from agent_workers.ledger.tenants import CachedLimits
from agent_workers.registry import Registry
from agent_workers.settings import Settings
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams.writer import Writer
from agent_workers.webhooks import WEBHOOK
from agent_workers.worker.agents import AgentFinder
from agent_workers.worker.commits import Commits
from agent_workers.worker.dispatcher import Dispatcher
from agent_workers.worker.drain import Drain
from agent_workers.worker.hangs import HangWatch
from agent_workers.worker.instrumentation import FLUSH_SECONDS, Instrumentation
from agent_workers.worker.leases import Leases
from agent_workers.worker.notifications import Notification, Notifier
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.publisher import Publisher
from agent_workers.worker.retention import Retention
from agent_workers.worker.runner import TaskRunner
from agent_workers.worker.scheduler import Scheduler, run_here
from agent_workers.worker.sharing import Sharing
from agent_workers.worker.spare_threads import SpareThreads
from agent_workers.worker.step import AttemptContext
from agent_workers.worker.sweeper import TICK_SECONDS, Sweeper
from agent_workers.worker.tasks import Tasks
from agent_workers.worker.threads import UserThreads
from agent_workers.worker.transcripts import TranscriptCache
from agent_workers.worker.witness import Witness

log = logging.getLogger(__name__)


class Process:
    def __init__(
        self,
        *,
        name: str,
        queues: list[str],
        slots: int,
        settings: Settings,
        registry: Registry,
        profiles: Callable[[], list[directory.Profile]],
        broker: Broker,
        drain: Drain,
        runner: TaskRunner,
    ) -> None:
        self.settings, self.registry, self.broker, self._drain, self._runner = settings, registry, broker, drain, runner
        self._stopped, self._threads = threading.Event(), SpareThreads()
        self.scheduler = Scheduler(self._threads)
        self._background: list[threading.Thread] = []
        self.ledger = ledger = Ledger(settings.database)
        # The heartbeat has its own connection, so that steps which wait for a lock can't starve it.
        self._heartbeat_ledger = Ledger(settings.database)
        self._lease_owner = LeaseOwner(name, settings.lease_seconds)
        self._worker_info = fleet.WorkerInfo(
            id=new_id(), name=name, queues=queues, agents=list(registry.agents), version=settings.version, slots=slots
        )
        self.leases = Leases(self._heartbeat_ledger, self._lease_owner, self._worker_info, profiles)
        self.retry_on_outage = RetryOnOutage(self.leases, drain, self._stopped)
        self.writer = Writer(broker, broker.events_ttl)
        self.limits = CachedLimits(ledger)
        self.publisher = Publisher(ledger, Gates(ledger, self.limits), broker, self.writer)
        self.dispatcher = Dispatcher(
            ledger=ledger,
            broker=broker,
            limits=self.limits,
            queues=queues,
            slots=slots,
            drain=drain,
            fleet_takes_turns=lambda: self.sweeper.shared_format > formats.WHOLE,  # 0.1.0 reads no other
        )
        self.notifiers: dict[str, Notifier] = {WEBHOOK: self._call_webhook}
        self._agents = AgentFinder(registry, ledger, self.leases)
        self._instrumentation = Instrumentation(ledger, broker, self._worker_info)
        hangs = HangWatch(settings, drain, self._instrumentation, exit_process=lambda: self._exit(failed=True))
        self.user_threads = UserThreads(self._threads, runner, hangs, settings.lease_seconds)
        self.sweeper = Sweeper(
            ledger=ledger,
            broker=broker,
            publisher=self.publisher,
            registry=registry,
            queues=queues,
            leases=self.leases,
            instrumentation=self._instrumentation,
            drain=drain,
            retention=Retention(settings.retention, ledger, broker),
            run_step=self._end_run,
            on_ready_steps=self.dispatcher.wake,
        )
        share = Sharing(ledger, self.retry_on_outage)
        commits = Commits(
            settings=settings,
            ledger=ledger,
            lease_owner=self._lease_owner,
            agents=self._agents,
            drain=drain,
            retry_on_outage=self.retry_on_outage,
            share=share,
            scheduler=self.scheduler,
            publisher=self.publisher,
            shared_format=lambda: self.sweeper.shared_format,
            is_held=lambda queue: queue in self.dispatcher.held,
        )
        context = AttemptContext(
            settings=settings,
            ledger=ledger,
            lease_owner=self._lease_owner,
            retry_on_outage=self.retry_on_outage,
            broker=broker,
            writer=self.writer,
            publisher=self.publisher,
            share=share,
            transcripts=TranscriptCache(),
            user_threads=self.user_threads,
            commits=commits,
            limits=self.limits,
            witness=partial(Witness, process=self._worker_info.id, note=self._note_interruption),
        )
        self.tasks = Tasks(
            context,
            drain=drain,
            leases=self.leases,
            dispatcher=self.dispatcher,
            agents=self._agents,
            notifiers=self.notifiers,
            instrumentation=self._instrumentation,
        )

    def start(self) -> None:
        # Leases are renewed in their own thread, so that a slow sweep can't make this process look dead.
        loops = {
            "leases": lambda: self._repeat(self._keep_leases),
            "sweeper": lambda: self._repeat(self.sweeper.tick),
            "dispatcher": lambda: self._repeat(self.dispatcher.dispatch, 0),
            "counts": lambda: self._repeat(self._instrumentation.report, FLUSH_SECONDS),
            "watch": lambda: self._repeat(self.user_threads.watch),
            "redis": self.writer.run,
        }
        self._background = [
            threading.Thread(target=loop, name=f"agent-workers-{name}", daemon=True) for name, loop in loops.items()
        ]
        for thread in self._background:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self.dispatcher.wake()
        self.writer.stop()
        self.scheduler.stop()
        self._threads.close()
        for thread in self._background:
            thread.join(timeout=2)
        self._leave_fleet()
        self._instrumentation.flush()
        self.ledger.close()
        self._heartbeat_ledger.close()
        self.broker.close()

    def _end_run(self, step_id: str, *, orphaned: bool) -> None:
        run_here(self.tasks.run(step_id, orphaned=orphaned))

    def _note_interruption(self, step: Step, known: Interruption) -> None:
        if not self._stopped.is_set():  # an abandoned thread may outlive the worker, and must not reopen its ledger
            self.retry_on_outage(interruptions.note, self.ledger, step, known)

    def _call_webhook(self, notification: Notification) -> None:
        from agent_workers.worker.webhooks import call_webhook  # it loads an HTTP client that most workers never need

        call_webhook(self.settings, self.ledger, notification)

    def _keep_leases(self) -> None:
        if self._drain.is_over and self.leases.held:
            self._end_drain()
        self.leases.keep()

    def _end_drain(self) -> None:
        """Gives up the steps that the drain left unfinished, and exits unless the user's own tasks may be running."""
        # A step in the main thread would block a normal shutdown. It also means that no other task is running here.
        if self._runner.owns_process or any(call.in_main_thread for call in self.user_threads.running):
            self._exit(failed=self._drain.has_failed)
        else:
            self._release_steps()

    def _exit(self, *, failed: bool) -> None:
        """Releases the steps in hand and ends the process at once. Does nothing if the last step has just finished."""
        # Released steps may stop right away. The runner would then close the connection that `exit` needs.
        with self._runner.delay_shutdown():
            if not self.leases.held:
                return
            self._leave_fleet()
            if self._drain.is_over:
                log.warning("The drain is over. Unfinished steps were handed back.")
            self._instrumentation.flush()
            self._runner.exit(failed=failed)

    def _leave_fleet(self) -> None:
        with suppress(Unavailable):  # then the leases expire, and another worker reclaims the steps
            self._release_steps()
            fleet.leave(self.ledger, self._worker_info)

    def _release_steps(self) -> None:
        if self.leases.held:
            self.publisher.publish(self.leases.release_steps())
        self.writer.send()

    def _repeat(self, action: Callable[[], None], seconds: float = TICK_SECONDS) -> None:
        """Calls `action` until the process stops. An error that keeps repeating is logged only once."""
        last_problem = None
        while not self._stopped.is_set():
            try:
                action()
                last_problem = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    self.leases.note_outage()
                if type(error) is not last_problem:
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable | redis.RedisError))
                last_problem = type(error)
            self._stopped.wait(seconds)
