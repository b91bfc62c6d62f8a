"""However a session's runs end, each later request is one that the strictest providers take."""

from contextlib import closing, suppress
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core import (
    Agent,
    AgentError,
    Message,
    Model,
    ModelProviderError,
    Reply,
    RetryAgentRun,
    StopAgentRun,
    ToolCall,
    tool,
)
from agent_core.testing import call
from tests.scenarios.scripts import add, make, outage, sent, transfer


def assert_strict(messages):
    """Mistral's rules for roles and empty messages, and Qwen's for the system message."""
    roles = [message.role for message in messages]
    assert not {"system", "developer"} & set(roles[1:])
    assert ("tool", "user") not in pairwise(roles)
    unanswered = []
    for message in messages:
        if message.role == "tool":
            assert message.tool_call_id == unanswered.pop(0)
            continue
        assert not unanswered
        assert message.text.strip() or message.tool_calls
        unanswered = [each["id"] for each in message.tool_calls or ()]
    assert not unanswered


def steer(stop: bool, roles: list[str]):
    raise (StopAgentRun if stop else RetryAgentRun)(
        "No", messages=[{"role": role, "content": "Note"} for role in roles]
    )


TOOLS = [
    add,
    steer,
    tool(add, name="last", stop_after_tool_call=True),
    tool(add, name="ask", requires_confirmation=True),
]
CALLS = st.one_of(
    st.sampled_from(["add", "last", "ask", "unknown"]).map(lambda name: call(name, a=1, b=2)),
    st.sampled_from([ToolCall("add", '{"a":', id="same"), transfer("direct")]),
    st.builds(
        call,
        st.just("steer"),
        stop=st.booleans(),
        roles=st.lists(st.sampled_from(["user", "system", "assistant"]), max_size=2),
    ),
)
REPLIES = st.builds(Reply, st.sampled_from(["", " \n", "Text"]), st.lists(CALLS, max_size=2), cut=st.booleans())
RUNS = st.tuples(st.lists(REPLIES | st.just(outage(400)), max_size=3), st.sampled_from(["leave", "answer", "close"]))


class Strict(Model):
    replies, requests = (), ()

    async def respond(self, request):
        if ("tool", "user") in pairwise(each.role for each in request.messages if not each.from_history):
            raise ModelProviderError("Unexpected role 'user' after role 'tool'", 400)
        if request.messages[-1].role == "assistant":
            raise ModelProviderError("Expected last role User or Tool", 400)
        self.requests = [*self.requests, request.messages]
        reply, *self.replies = self.replies or [Reply("Done")]
        if isinstance(reply, Exception):
            raise reply
        return reply


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(RUNS, min_size=1, max_size=3), st.sampled_from([None, 1]))
def test_any_ending_leaves_a_history_that_strict_providers_take(runs, limit):
    model, team = Strict(id="strict"), [make("Mine", name="direct", respond_directly=True)]
    agent = Agent(model=model, tools=TOOLS, team=team, tool_call_limit=limit, add_history_to_messages=True)
    for model.replies, then in [*runs, ([], "leave")]:
        with suppress(AgentError):
            if then == "close":
                with closing(agent.run("Hi", stream=True)) as events:
                    next(events, None)
            elif agent.run("Hi").is_paused and then == "answer":
                agent.continue_run()
    for messages in model.requests:
        assert_strict(messages)
    assert [message.role for message in model.requests[-1][-2:]] in (["assistant", "user"], ["system", "user"])
    assert all(each.from_history for each in model.requests[-1][1:-1])
    assert (agent.run_response.content, model.replies) == ("Done", [])


def test_a_callers_own_history_is_put_in_order_and_the_response_keeps_it_as_given():
    said = [
        ("developer", "In Dutch."),
        ("user", ""),
        ("assistant", None),
        ("system", [{"type": "text", "text": "Now."}]),
    ]
    earlier = [Message(role=role, content=content, from_history=True) for role, content in said]
    agent = make("ok", system_message="Be brief.")
    response = agent.run("Hi", messages=earlier)
    assert_strict(sent(agent).messages)
    assert sent(agent).system == "Be brief.\nIn Dutch.\nNow."
    assert response.messages[1:5] == earlier
