# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "dbos==3.9.0",
#     "openai[aiohttp]==3.76.1",
#     "psutil==7.2.2",
#     "psycopg[binary]==3.3.11",
#     "sqlalchemy==2.1.10",
# ]
# ///
"""DBOS on PostgreSQL: an enqueued workflow whose steps are bare openai calls and the tool.

Each workload has the settings that suit DBOS best. As in our own driver, each submit is a transaction of its own.
"""

import json
import os
from typing import NamedTuple

import sqlalchemy
from dbos import DBOS, DBOSClient

from benchmarks.fleet import Fleet, serve_until_dismissed
from benchmarks.scenario import STEPS, TOOLS, WORKFLOW, add_one, lookup


class Settings(NamedTuple):
    asynchronous: bool
    """An async workflow holds no thread while it waits, but passes each of its queries to a thread and back."""
    concurrency: int
    """The workflows that one worker takes from the queue at a time."""
    threads: int
    """DBOS sets no limit by default. A few threads keep a core busy, and more only compete for the GIL."""
    queue_poll_s: float
    result_poll_s: float
    """Both polls default to a second. Each is a query, so a shorter one takes CPU from the runs."""


SETTINGS = {
    # The CPU is the limit. A worker takes more runs than it has threads, so it stays busy between slow polls.
    # W1 is async because aiohttp saves a little more than the threads' hops cost. W6 makes no requests.
    "W1": Settings(asynchronous=True, concurrency=32, threads=4, queue_poll_s=0.05, result_poll_s=0.02),
    "W6": Settings(asynchronous=False, concurrency=64, threads=4, queue_poll_s=0.05, result_poll_s=0.02),
    # Every run waits for both polls, and a core is free to make them. A shorter queue poll gains nothing.
    "W2": Settings(asynchronous=False, concurrency=16, threads=4, queue_poll_s=0.002, result_poll_s=0.001),
    # The one run waits for each poll only once, and shares the GIL with the queue's polls throughout.
    "W4": Settings(asynchronous=False, concurrency=16, threads=4, queue_poll_s=0.05, result_poll_s=0.02),
    # Runs mostly wait for the model. A worker has room for half of them, so both workers get the same load.
    "W3": Settings(asynchronous=True, concurrency=250, threads=4, queue_poll_s=0.05, result_poll_s=0.02),
    "W5": Settings(asynchronous=True, concurrency=5000, threads=4, queue_poll_s=0.1, result_poll_s=0.1),
}
ENGINE = {"pool_pre_ping": False}
"""By default DBOS pings PostgreSQL before each transaction. Its pool of 20 stays, as it has more than the threads."""


def define_sync_agent():
    from openai import OpenAI

    client = OpenAI()
    tool = DBOS.step(name="lookup")(lookup)

    @DBOS.step()
    def ask(model, messages):
        completion = client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        return completion.choices[0].message.model_dump(exclude_none=True)

    @DBOS.workflow(name="agent")
    def agent(model, prompt):
        messages = [{"role": "user", "content": prompt}]
        while "tool_calls" in (reply := ask(model, messages)):
            messages.append(reply)
            for call in reply["tool_calls"]:
                result = tool(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return reply["content"]


def async_openai():
    """The default client keeps to 1,000 connections, and scans them at each request. This one has one for each run."""
    import httpx2
    from openai import AsyncOpenAI, DefaultAioHttpClient

    limits = httpx2.Limits(max_connections=10_000, keepalive_expiry=60)
    return AsyncOpenAI(http_client=DefaultAioHttpClient(limits=limits), timeout=600)


def define_async_agent():
    client = async_openai()

    @DBOS.step(name="lookup")
    async def tool(key):
        return lookup(key)

    @DBOS.step()
    async def ask(model, messages):
        completion = await client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        return completion.choices[0].message.model_dump(exclude_none=True)

    @DBOS.workflow(name="agent")
    async def agent(model, prompt):
        messages = [{"role": "user", "content": prompt}]
        while "tool_calls" in (reply := await ask(model, messages)):
            messages.append(reply)
            for call in reply["tool_calls"]:
                result = await tool(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return reply["content"]


def define_ten_steps():
    step = DBOS.step(name="add_one")(add_one)

    @DBOS.workflow(name=WORKFLOW)
    def ten_steps(job, prompt):
        count = 0
        for _ in range(STEPS):
            count = step(count)
        return f"done {count}"


class BareDbos(Fleet):
    packages = ("dbos", "openai")

    @property
    def settings(self):
        return SETTINGS[self.workload]

    def define_workflow(self):
        if self.workload == "W6":
            define_ten_steps()
        elif self.settings.asynchronous:
            define_async_agent()
        else:
            define_sync_agent()

    def work(self):
        DBOS(
            config={
                "name": "peer",
                "system_database_url": os.environ["DATABASE_URL"],
                "executor_id": str(os.getpid()),
                "application_version": "1",
                "enable_otlp": False,
                "log_level": "ERROR",
                "max_executor_threads": self.settings.threads,
                "db_engine_kwargs": ENGINE,
            }
        )
        self.define_workflow()
        DBOS.launch()
        serve_until_dismissed()

    def prepare(self):
        """A worker finds a queue that is there at its launch at once, and a later one only after a second."""
        DBOS.migrate(os.environ["DATABASE_URL"])
        # The engine that the client would make for itself can't be told to leave out the ping.
        url = os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
        engine = sqlalchemy.create_engine(url, **ENGINE)
        self.client = DBOSClient(system_database_engine=engine, application_name="peer")
        self.callback(self.client.destroy)
        self.client.register_queue(
            "runs", worker_concurrency=self.settings.concurrency, polling_interval_sec=self.settings.queue_poll_s
        )

    def submit(self, job, prompts):
        options = {"queue_name": "runs", "workflow_name": WORKFLOW if job == WORKFLOW else "agent"}
        return [self.client.enqueue(options, job, prompt) for prompt in prompts]

    def result(self, handle):
        return handle.get_result(polling_interval_sec=self.settings.result_poll_s)


if __name__ == "__main__":
    BareDbos.main()
