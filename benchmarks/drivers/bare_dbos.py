# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "dbos==3.9.0",
#     "openai==3.76.1",
#     "psutil==7.2.2",
#     "psycopg[binary]==3.3.11",
#     "sqlalchemy==2.1.10",
# ]
# ///
"""DBOS on PostgreSQL: an enqueued workflow whose steps are bare openai calls and the tool.

In DBOS's favour, its queue is polled every 10 ms and its results every 5 ms. Both default to a second.
"""

import json
import os
import time

from dbos import DBOS, DBOSClient

from benchmarks.fleet import Fleet, serve_until_dismissed
from benchmarks.scenario import STEPS, TOOLS, WORKFLOW, add_one, lookup

CONCURRENCY = {"W1": 16, "W2": 500, "W3": 500, "W4": 500, "W5": 5000, "W6": 16}


class BareDbos(Fleet):
    packages = ("dbos", "openai")

    def define_workflow(self):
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

        step = DBOS.step(name="add_one")(add_one)

        @DBOS.workflow(name=WORKFLOW)
        def ten_steps(job, prompt):
            count = 0
            for _ in range(STEPS):
                count = step(count)
            return f"done {count}"

    def work(self):
        DBOS(
            config={
                "name": "peer",
                "system_database_url": os.environ["DATABASE_URL"],
                "executor_id": str(os.getpid()),
                "application_version": "1",
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        self.define_workflow()
        DBOS.launch()
        DBOS.register_queue("runs", worker_concurrency=CONCURRENCY[self.workload], polling_interval_sec=0.01)
        time.sleep(1.1)  # DBOS looks for new queues once a second, and gives no sign of having found one
        serve_until_dismissed()

    def connect(self):
        self.client = DBOSClient(system_database_url=os.environ["DATABASE_URL"], application_name="peer")
        self.callback(self.client.destroy)

    def submit(self, job, prompts):
        options = {"queue_name": "runs", "workflow_name": WORKFLOW if job == WORKFLOW else "agent"}
        return [self.client.enqueue(options, job, prompt) for prompt in prompts]

    def result(self, handle):
        return handle.get_result(polling_interval_sec=0.005)


if __name__ == "__main__":
    BareDbos.main()
