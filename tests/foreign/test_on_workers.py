"""A worker process loads a module that has both libraries' tools, for a client that has neither."""

AGENTS = """
    from agno.tools.file import FileTools
    from langchain_core.tools import tool

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call

    @tool
    async def count(text: str) -> int:
        '''Count the words.'''
        return len(text.split())

    calls = [call("count", text="Tea and jam"), call("save_file", contents="Tea", file_name="a.txt")]
    model = ScriptedModel(calls, "ok")
    agent = Agent(name="clerk", model=model, tools=[count, FileTools(requires_confirmation_tools=["save_file"])])
"""


def test_both_libraries_tools_are_steps_and_one_waits_for_its_approval(fleet):
    fleet.write(AGENTS)
    fleet.worker("one")
    handle = fleet.client.submit("clerk", "Go.")
    [asked] = handle.result(timeout=60).tools_requiring_confirmation
    assert (asked.tool_name, (fleet.folder / "a.txt").exists()) == ("save_file", False)

    asked.confirmed = True
    handle.resume([asked])
    assert [each.result for each in handle.result(timeout=60).tools] == ["3", "a.txt"]
    assert (fleet.folder / "a.txt").read_text() == "Tea"
    assert [step.name for step in handle.steps() if step.kind == "tool"] == ["count", "save_file"]
