# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "openai==3.76.1",
#     "psutil==7.2.2",
#     "temporalio==1.38.0",
# ]
# ///
"""Temporal: a workflow whose activities are bare openai calls and the tool."""

import asyncio
import json
import os
from datetime import timedelta

from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.fleet import Fleet, serve_until_dismissed
from benchmarks.scenario import TOOLS, lookup

TIMEOUTS = {"start_to_close_timeout": timedelta(minutes=10), "heartbeat_timeout": timedelta(seconds=5)}
openai = AsyncOpenAI(max_retries=0)


@activity.defn
async def ask(model: str, messages: list) -> dict:
    request = asyncio.ensure_future(openai.chat.completions.create(model=model, messages=messages, tools=TOOLS))
    while not (await asyncio.wait([request], timeout=2))[0]:
        activity.heartbeat()
    return request.result().choices[0].message.model_dump(exclude_none=True)


@activity.defn
async def tool(key: str) -> str:
    return lookup(key)


@workflow.defn
class Agent:
    @workflow.run
    async def run(self, model: str, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        while "tool_calls" in (reply := await workflow.execute_activity(ask, args=[model, messages], **TIMEOUTS)):
            messages.append(reply)
            for call in reply["tool_calls"]:
                key = json.loads(call["function"]["arguments"])["key"]
                result = await workflow.execute_activity(tool, key, **TIMEOUTS)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return reply["content"]


class Temporal(Fleet):
    packages = ("temporalio", "openai")

    def work(self):
        async def serve():
            async with Worker(
                await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
                task_queue="runs",
                workflows=[Agent],
                activities=[ask, tool],
                workflow_runner=UnsandboxedWorkflowRunner(),  # the sandbox costs CPU: off, in Temporal's favour
                max_concurrent_activities=500,
                max_concurrent_workflow_tasks=500,
            ):
                await asyncio.to_thread(serve_until_dismissed)

        asyncio.run(serve())

    def connect(self):
        self.wait_for = self.enter_context(asyncio.Runner()).run
        self.client = self.wait_for(Client.connect(os.environ["TEMPORAL_ADDRESS"]))

    def submit(self, model, prompts):
        def start(prompt):
            return self.client.start_workflow(Agent.run, args=[model, prompt], id=prompt, task_queue="runs")

        async def start_all():
            return await asyncio.gather(*map(start, prompts))

        return self.wait_for(start_all())

    def result(self, handle):
        return self.wait_for(handle.result())


if __name__ == "__main__":
    Temporal.main()
