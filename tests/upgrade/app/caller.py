"""A user's program. It reads calls of `Caller`'s methods as lines of JSON, and answers each with one line."""

import json
import sys

import agents

from agent_core import Image, PostgresStorage, RunResponse, SqliteStorage
from agent_workers import Client, Settings


class Caller:
    def __init__(self):
        self.client = Client()

    def use_gateway(self, url):
        self.client = Client(url=url)

    def submit(self, run_id, plan, agent="anywhere", image=None, **options):
        images = [Image(content=bytes.fromhex(image), format="png")] if image else None
        self.client.submit(agent, f"[{run_id} {plan}]", run_id=run_id, images=images, **options)

    def status(self, run_id):
        return self.client.get(run_id).status().name

    def result(self, run_id, timeout=60):
        return self.client.get(run_id).result(timeout).to_dict()

    def answer(self, run_id):
        response = self.client.get(run_id).result(60)
        assert response.status.name == "completed", f"Run {run_id} is {response.status.name}."
        return response.content

    def events(self, run_id, after=None):
        return [event.to_dict() for event in self.client.get(run_id).events(after)]

    def steps(self, run_id):
        return [step.to_dict() for step in self.client.get(run_id).steps()]

    def usage(self, run_id):
        return {model: used.to_dict() for model, used in self.client.get(run_id).usage().items()}

    def listed(self, **filters):
        return [[run.run_id, run.message, run.metadata] for run in self.client.list(**filters)]

    def resume(self, run_id):
        run = self.client.get(run_id)
        run.resume(answered(run.result(60)))

    def cancel(self, run_id):
        self.client.get(run_id).cancel()

    def retry(self, run_id):
        self.client.get(run_id).retry()

    def fork(self, run_id, at):
        return self.client.get(run_id).fork(at).run_id

    def signal(self, key, value):
        self.client.signal(key, value)

    def session(self, session_id):
        session = self.client.get_session(session_id)
        return session and {"state": session.state, "runs": session.to_dict()["memory"]["runs"]}

    def images(self, session_id):
        """Those of the session's first run."""
        run = RunResponse.from_dict(self.client.get_session(session_id).memory["runs"][0])
        return [image.content.hex() for message in run.messages for image in message.images or ()]

    def approve_through_stand_in(self, agent, message):
        stand_in = self.client.agent(agent)
        for call in stand_in.run(message, user_id="ann").tools_requiring_confirmation:
            call.confirmed = True
        return stand_in.continue_run(user_id="ann", stream_intermediate_steps=True).status.value

    def remembered(self, session_id, user_id):
        agent = self.client.agent("chat")
        summary = agent.get_session_summary(session_id=session_id, user_id=user_id)
        return [summary and summary.summary, sorted({each.memory for each in agent.get_user_memories(user_id)})]

    def delete_session(self, session_id):
        self.client.delete_session(session_id)

    def forget_user(self, user_id):
        self.client.forget_user(user_id)

    def run_here(self, session_id, plan):
        return local_agent().run(f"[{session_id} {plan}]", session_id=session_id).to_dict()

    def continue_here(self, paused):
        ids = {"run_id": paused["run_id"], "session_id": paused["session_id"]}
        waiting = [each | {"confirmed": True} for each in paused["tools"] if each.get("requires_confirmation")]
        return local_agent().continue_run(**ids, updated_tools=waiting).content


def answered(response):
    for each in response.tools_requiring_confirmation:
        each.confirmed = True
    for each in response.tools_requiring_user_input:
        each.user_input_schema[0].value = "home"
    for each in response.tools_awaiting_external_execution:
        each.result = "done-outside"
    return [each for each in response.tools if each.is_paused]


def local_agent():
    url = Settings().database
    storage = (SqliteStorage if url.startswith("sqlite") else PostgresStorage)("own_sessions", db_url=url)
    return agents.planner("local", storage=storage)


if __name__ == "__main__":
    caller = Caller()
    for line in sys.stdin:
        method, arguments, options = json.loads(line)
        try:
            reply = {"value": getattr(caller, method)(*arguments, **options)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)
