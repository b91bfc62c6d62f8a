"""One thread runs the steps of a process. They share statements, and none holds up another."""

import asyncio
import contextvars
import threading
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Annotated

import pytest
from celery import current_task, signals
from pydantic import AfterValidator

from agent_core import Agent, SqliteStorage, workflow
from agent_core.support.concurrency import Abort
from agent_core.testing import ScriptedModel, call
from agent_workers import Unavailable
from agent_workers.testing import embedded
from agent_workers.worker import commits
from agent_workers.worker.scheduler import Scheduler, blocking, finished, run_here, shared
from agent_workers.worker.spare_threads import SpareThreads
from tests.support.waiting import wait_until

PATIENCE = 60


@pytest.fixture
def scheduler():
    yield (scheduler := Scheduler(threads := SpareThreads()))
    scheduler.stop()
    threads.close()


@pytest.fixture(params=["scheduled", "here"])
def run(request, scheduler):
    return run_here if request.param == "here" else lambda job: scheduler.start(job).result(PATIENCE)


def in_one_round(scheduler, function, items):
    """Starts a job for each item while the thread is busy, and returns their results or errors."""
    busy, go_on = threading.Event(), threading.Event()

    async def hold():
        busy.set()
        go_on.wait(PATIENCE)

    async def job(item):
        return await shared(function, item)

    scheduler.start(hold())
    assert busy.wait(PATIENCE)
    futures = [scheduler.start(job(item)) for item in items]
    go_on.set()
    return [future.exception(PATIENCE) or future.result() for future in futures]


def test_jobs_that_are_ready_together_share_calls_of_a_bounded_size(scheduler):
    sizes = []

    def doubled(items):
        sizes.append(len(items))
        return [2 * item for item in items]

    assert in_one_round(scheduler, doubled, range(100)) == list(range(0, 200, 2))
    assert sizes == [64, 36]


def test_each_job_gets_the_error_of_a_shared_call(scheduler):
    errors = in_one_round(scheduler, lambda items: [1 / item for item in items], [1, 0])
    assert [type(error) for error in errors] == [ZeroDivisionError] * 2


def test_a_spare_thread_ends_when_it_has_been_idle_for_long(monkeypatch):
    monkeypatch.setattr("agent_workers.worker.spare_threads._IDLE_SECONDS", 0.001)
    threads, ran = SpareThreads(), SimpleQueue()
    for _ in range(50):
        threads.start(lambda: ran.put(threading.current_thread()))
        last = ran.get(timeout=PATIENCE)
    last.join(PATIENCE)
    assert not last.is_alive()


def test_a_job_that_blocks_holds_up_no_other(scheduler):
    async def job(work, *args):
        return await blocking(work, *args)

    first = scheduler.start(job((released := threading.Event()).wait, PATIENCE))
    scheduler.start(job(released.set))
    assert first.result(PATIENCE)


def test_a_job_keeps_its_context_and_gets_the_errors_of_what_it_awaits(run):
    name = contextvars.ContextVar("name")

    async def job():
        name.set("mine")
        with pytest.raises(ValueError, match="nonsense"):
            await blocking(int, "nonsense")
        return await blocking(name.get), await shared(list, 3)

    assert run(job()) == ("mine", 3)


def test_a_wait_ends_once_at_an_abort_or_a_result(run):
    async def job():
        future, abort = Future(), Abort()
        threading.Thread(target=abort.set).start()
        await finished(future, unless=abort)
        future.set_result("late")
        return await blocking(str, "the answer to this, and not a second waking")

    assert run(job()).startswith("the answer")


def test_a_stopped_scheduler_finishes_what_it_has_begun_and_leaves_later_jobs_to_their_callers(scheduler):
    async def job(future):
        await finished(future)
        return threading.current_thread()

    begun = scheduler.start(job(future := Future()))
    scheduler.stop()
    future.set_result(None)
    assert scheduler.start(job(future)).result(0) is threading.current_thread()
    begun.result(PATIENCE).join(PATIENCE)
    assert not begun.result().is_alive()


class HeldModel(ScriptedModel):
    def __init__(self):
        super().__init__(lambda request: "Done")
        self.waiting, self.released = [], threading.Event()

    async def respond(self, *args, **options):
        self.waiting.append(None)
        while not self.released.is_set():
            await asyncio.sleep(0.02)
        return await super().respond(*args, **options)


def test_requests_that_wait_hold_slots_but_no_threads(postgres_url, redis_url):
    agent = Agent(name="slow", model=(model := HeldModel()))
    with embedded(agent, concurrency=60, database_url=postgres_url, redis_url=redis_url) as client:
        model.released.set()
        client.submit("slow", "The first run makes the session tables, in a thread").result(PATIENCE)
        model.released.clear()
        model.waiting.clear()
        before = threading.active_count()
        runs = client.submit_many("slow", ["Hi"] * 65)
        wait_until(lambda: len(model.waiting) >= 60, PATIENCE)
        assert len(model.waiting) == 60
        assert threading.active_count() < before + 10
        model.released.set()
        assert [run.result(PATIENCE).content for run in runs] == ["Done"] * 65


@pytest.mark.parametrize("listens", [False, True])
def test_a_tool_sees_its_task_and_so_does_a_receiver_of_task_signals(request, listens):
    def which_task() -> str:
        return f"{current_task.name} {current_task.request.id}"

    def note(task, task_id, **_):
        heard.append(f"{task.name} {task_id}")

    heard = []
    if listens:
        signals.task_prerun.connect(note)
        request.addfinalizer(lambda: signals.task_prerun.disconnect(note))
    with embedded(Agent(name="a", model=ScriptedModel(call("which_task"), "Done"), tools=[which_task])) as client:
        [tool] = client.submit("a", "Hi").result(PATIENCE).tools
    assert tool.result.startswith("agent_workers.tool aw-")
    assert (tool.result in heard, len(heard)) == ((True, 3) if listens else (False, 0))


def test_a_store_sees_the_task_that_saves_its_run(tmp_path):
    class Watched(SqliteStorage):
        def save(self, update):
            seen.append(current_task.name)
            super().save(update)

    seen, storage = [], Watched("sessions", db_file=tmp_path / "own.db")
    with embedded(Agent(name="a", model=ScriptedModel("Done"), storage=storage)) as client:
        client.submit("a", "Hi").result(PATIENCE)
    assert seen == ["agent_workers.run"]


def test_a_workflows_validator_that_blocks_holds_up_no_other_run():
    entered, released = threading.Event(), threading.Event()

    def checked(text):
        entered.set()
        return text if released.wait(PATIENCE) else "never released"

    @workflow
    def slow(text: Annotated[str, AfterValidator(checked)]) -> str:
        return text

    with embedded([slow, Agent(name="quick", model=ScriptedModel(lambda request: "Done"))]) as client:
        client.submit("quick", "Hi").result(PATIENCE)  # which makes the stores' tables
        held = client.submit("slow", "Hi")
        assert entered.wait(PATIENCE)
        assert client.submit("quick", "Hi").result(PATIENCE).content == "Done"
        released.set()
        assert held.result(PATIENCE).content == "Hi"


@pytest.mark.parametrize("error", [Unavailable("Only for these rows"), ValueError("One run's fault")])
def test_steps_whose_shared_statement_keeps_failing_are_committed_one_by_one(monkeypatch, error):
    def failing(*_):
        raise error

    monkeypatch.setattr(commits, "commit_by_shortcut", failing)
    with embedded(Agent(name="a", model=ScriptedModel("Done"))) as client:
        assert client.submit("a", "Hi").result(PATIENCE).content == "Done"
