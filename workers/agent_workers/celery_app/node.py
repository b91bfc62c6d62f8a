"""One Celery worker. It has one `Process` on the threads and solo pools, and one for each child on prefork."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property

from celery import Celery

from agent_core import Agent
from agent_core.definition.fields import is_workflow
from agent_core.definition.models import models_of, unpriced_model
from agent_core.models.hosted import load_library
from agent_core.values.limits import Limits
from agent_core.values.shape import clean
from agent_workers.celery_app.relay import Relay
from agent_workers.celery_app.replies import Replies
from agent_workers.celery_app.results import describe
from agent_workers.celery_app.revocations import Revocations
from agent_workers.celery_app.runner import CeleryRunner
from agent_workers.ledger import directory
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import ListNames, Profile, ResultStore
from agent_workers.ledger.notifications import REPLY
from agent_workers.registry import DEFAULT_QUEUE, Registry
from agent_workers.settings import Settings
from agent_workers.transport.broker import Broker
from agent_workers.transport.link import Link
from agent_workers.webhooks import WebhookPolicy
from agent_workers.worker.drain import Drain
from agent_workers.worker.process import Process


class Node:
    def __init__(
        self,
        app: Celery,
        configure: Callable[[], Settings],
        find_redis: Callable[[], Link],
        agents: Sequence[Agent | str] | None,
        *,
        owns_process: bool,
    ) -> None:
        """A string among `agents` names a module of agents. If `agents` is None, the settings name the modules."""
        self.app, self._configure, self._find_redis, self._agents = app, configure, find_redis, agents
        self.owns_process = owns_process
        """Whether the process runs no tasks but ours. Only then may we tune it, set up its logging, or end it."""
        self.hostname = "celery@worker"
        self.queues: list[str] = []
        self.slots = 1
        """How many tasks each of the worker's processes runs at once."""
        self.warnings: list[str] = []
        """What `open` found amiss in the settings. They are logged once the log has its format."""
        self.drain, self.relay = Drain(), Relay()
        self.runner = CeleryRunner(self.relay, owns_process=owns_process)
        self._processes: dict[int, Process] = {}
        self._starting = threading.Lock()

    @property
    def name(self) -> str:
        return self.hostname.removeprefix("celery@")

    @cached_property
    def settings(self) -> Settings:
        """The settings are read on first use, since a user's app may be configured lazily."""
        return self._configure()

    @cached_property
    def link(self) -> Link:
        return self._find_redis()

    @cached_property
    def registry(self) -> Registry:
        """The agents are loaded on first use, since Flower and producers share the app but need no agent's code."""
        if self._agents is None:
            return Registry.load(self.settings.agents, self.settings)
        modules = [item for item in self._agents if isinstance(item, str)]
        loaded = Registry.load(modules, self.settings).agents.values() if modules else ()
        return Registry([*loaded, *(item for item in self._agents if not isinstance(item, str))], self.settings)

    @cached_property
    def lists(self) -> ListNames:
        options = self.app.conf.broker_transport_options or {}
        names = {"prefix": "global_keyprefix", "separator": "sep", "priority_steps": "priority_steps"}
        return ListNames(**{ours: options[theirs] for ours, theirs in names.items() if theirs in options})

    @cached_property
    def results(self) -> ResultStore:
        return describe(self.app, self.link.url)

    @cached_property
    def revocations(self) -> Revocations:
        return Revocations(Ledger(self.settings.database), self.new_broker, self.drain)

    def has_agent(self, name: str) -> bool:
        return name in self.registry.agents

    def cancel_runs_of(self, task_ids: list[str]) -> None:
        self.revocations.cancel_later(task_ids)

    def new_broker(self) -> Broker:
        broker = Broker(self.link, self.settings.events_ttl_seconds)
        broker.lists = self.lists
        return broker

    def open(self, hostname: str, queues: list[str]) -> None:
        """Checks everything that the worker needs, and registers its agents in the ledger. Call it before any fork."""
        self.hostname, self.queues = hostname, queues
        self.registry.check_models()
        for agent in self.registry.all_agents():
            for model in models_of(agent):
                load_library(model)
        if self.settings.webhook_secrets:
            from agent_workers.worker.webhook_secrets import check_secrets

            self.warnings = check_secrets(self.settings)
        with closing(self.new_broker()) as broker:
            broker.check()
        with closing(Ledger(self.settings.database)) as ledger:
            directory.register(ledger, self.profiles(), DEFAULT_QUEUE)

    @property
    def process(self) -> Process:
        """The `Process` of the calling OS process, which is started on first use."""
        pid = os.getpid()
        if pid not in self._processes:
            with self._starting:
                if pid not in self._processes:
                    self._processes[pid] = self._start_process()
        return self._processes[pid]

    def _start_process(self) -> Process:
        process = Process(
            name=self.name,
            queues=self.queues,
            slots=self.slots,
            settings=self.settings,
            registry=self.registry,
            profiles=self.profiles,
            broker=self.new_broker(),
            drain=self.drain,
            runner=self.runner,
        )
        process.notifiers[REPLY] = Replies(
            app=self.app,
            hostname=self.hostname,
            results=self.results,
            ledger=process.ledger,
            retry_on_outage=process.retry_on_outage,
            publisher=process.publisher,
        ).send
        process.start()
        return process

    def close(self) -> None:
        if process := self._processes.get(os.getpid()):
            process.stop()

    def profiles(self) -> list[Profile]:
        return [self._profile(agent) for agent in self.registry.agents.values()]

    def _profile(self, agent: Agent) -> Profile:
        same = ("queue", "user_id", "stream_intermediate_steps", "show_tool_calls", "markdown", "telemetry", "name")
        limits = Limits(**{name: getattr(self.settings, name) for name in Limits.model_fields})
        return Profile(
            **{name: getattr(agent, name) for name in same},
            description=clean(agent.description or agent.role),
            stream=bool(agent.stream),
            context_keys=list(agent.context or ()),
            own_storage=agent.storage is not None,
            own_user_message=agent.user_message is not None,
            own_memory_db=bool(agent.memory and agent.memory.db),
            is_workflow=is_workflow(agent),
            unpriced_model=unpriced_model(agent),
            limits=limits.overridden_by(agent.limits),
            lists=self.lists,
            results=self.results,
            webhooks=WebhookPolicy.of(self.settings),
        )
