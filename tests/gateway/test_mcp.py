"""The gateway as an MCP server, driven by the `mcp` package's client."""

import asyncio
import base64
import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS
from starlette.testclient import TestClient

from agent_core import Agent, Audio, File, MCPTools, RunEvent, RunStatus, ToolContext, workflow
from agent_core.testing import ScriptedModel, call
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.app import create_gateway
from agent_workers.gateway.mcp.progress import MOST_UNSENT
from agent_workers.ledger import keys
from agent_workers.ledger.directory import Profile, register
from tests.docs.page import ROOT, Page
from tests.support import forkserver
from tests.support.gateway import CHART, NO_TLS, PAGE, Gateway, example_agents, gates, running_stack
from tests.support.waiting import wait_until

ACCEPT = {"Accept": "application/json, text/event-stream"}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
RUN_ID = r"[0-9a-f-]{32,36}"
NAMES = ["support", "Help desk", "Help_desk", "Help/desk", "get_run_result", "客服", "x" * 65]

both_eras = pytest.mark.parametrize("protocol", ["2025-06-18", "2026-07-28"])


class Editor:
    """Connects anew for each request, and keeps the messages of the progress that it is sent."""

    def __init__(self, url, key, protocol="2026-07-28"):
        self.url, self.key, self.protocol, self.progress = url, key, protocol, []

    def tools(self):
        return {tool.name: tool for tool in self._ask(lambda client: client.list_tools()).tools}

    def call(self, tool, *, progress=False, **arguments):
        async def note(_, __, message):
            self.progress.append(message)

        return self._ask(lambda client: client.call_tool(tool, arguments, progress_callback=note if progress else None))

    def run_id(self):
        return re.search(RUN_ID, wait_until(lambda: self.progress)[0])[0]

    def _ask(self, ask):
        async def connected():
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {self.key}"}, timeout=60, **NO_TLS)
            mode = "legacy" if self.protocol in HANDSHAKE_PROTOCOL_VERSIONS else "auto"
            async with (
                http,
                mcp.Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode) as client,
            ):
                assert client.protocol_version == self.protocol
                return await ask(client)

        try:
            return asyncio.run(connected())
        except ExceptionGroup as group:
            while isinstance(group, ExceptionGroup):
                group = group.exceptions[0]
            raise group from None


@pytest.fixture
def protocol():
    return "2026-07-28"


@pytest.fixture
def connect(stack, tenant, protocol, monkeypatch):
    if protocol in HANDSHAKE_PROTOCOL_VERSIONS:
        monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", protocol)
    return lambda gateway=stack.gateway, key=tenant.key: Editor(gateway.url, key, protocol)


@pytest.fixture
def editor(connect):
    return connect()


@pytest.fixture
def replica(stack):
    with contextlib.ExitStack() as cleanup:
        yield lambda **settings: cleanup.enter_context(Gateway(stack.gateway.settings.model_copy(update=settings)))


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def more_agents():
    @workflow
    def add(numbers: list[int], run: ToolContext) -> dict:
        """Adds numbers."""
        run.progress("Carrying the one")
        return {"sum": sum(numbers) + run.wait_for("more")}

    @workflow
    def repeat(times: int) -> str:
        return "é" * times

    def record() -> list:
        """Returns a sound, a small file and two that don't fit together."""
        halves = [File(content=bytes([byte]) * 300_000, filename=f"{byte}.bin") for byte in (1, 2)]
        return [Audio(content=b"RIFF", format="wav"), File(content=b"\xff", filename="a b.txt"), *halves]

    named = [Agent(name=name, model=ScriptedModel(name), description=f"I am {name}.") for name in NAMES]
    return [add, repeat, Agent(name="studio", model=ScriptedModel(call("record"), "Recorded."), tools=[record]), *named]


@pytest.fixture(scope="module")
def stack(postgres, tmp_path_factory):
    with running_stack(postgres, [*example_agents(tmp_path_factory.mktemp("agents")), *more_agents()]) as started:
        yield started


def text(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def stored_key(stack, tenant, role):
    return keys.create(stack.gateway.app.state.backend.ledger, tenant.name, role, role)


@pytest.mark.parametrize("protocol", KNOWN_PROTOCOL_VERSIONS)
def test_a_call_is_a_run_whose_session_goes_on(editor, tenant):
    schema = editor.tools()["echo"].input_schema
    first = editor.call("echo", message="One", session_id=None, progress=True)
    run = first.structured_content
    second = editor.call("echo", message="Two", session_id=run["session_id"])

    assert (list(schema["properties"]), schema["required"]) == (["message", "session_id"], ["message"])
    assert (first.is_error, first.content[0].text, run["content"], run["status"]) == (False, "One", "One", "COMPLETED")
    assert f"run_id: {run['run_id']}\nsession_id: {run['session_id']}\nstatus: COMPLETED" in text(first)
    assert editor.run_id() == run["run_id"] == tenant.client().list()[1].run_id
    assert second.content[0].text == "One | One | Two"


def test_every_agent_has_a_tool_of_its_own_with_a_name_that_models_take(editor):
    tools = {tool.title: tool for tool in editor.tools().values()}

    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name) for tool in tools.values())
    assert (tools["Help_desk"].name, tools["Help desk"].name) == ("Help_desk", "Help_desk_b997e440")
    assert (tools["support"].description, tools["add"].description) == ("I am support.", "Adds numbers.")
    assert [editor.call(tools[name].name, message="Hi").content[0].text for name in NAMES] == NAMES


def test_an_agent_that_registers_later_is_listed_even_without_a_description(stack, editor):
    assert "late" not in editor.tools()
    register(stack.gateway.app.state.backend.ledger, [Profile(name="late", queue="agents")], "agents")
    assert editor.tools()["late"].description == "Runs the agent late, and gives its answer."


def test_a_workflow_takes_and_gives_json_and_reports_its_progress_and_waits(editor, tenant, background):
    calling = background(editor.call, "add", message=[1, 2], progress=True)
    wait_until(lambda: any(re.match("Waiting .*more", line) for line in editor.progress))
    tenant.client().signal("more", 4)

    assert "add: Carrying the one" in editor.progress
    assert calling.result().structured_content["content"] == {"sum": 7}
    assert calling.result().content[0].text == '{"sum":7}'


@both_eras
def test_a_pause_waits_for_a_person_and_any_replica_then_has_the_result(editor, connect, replica, tenant):
    paused = editor.call("refunds", message="Go")
    run_id, session_id = paused.structured_content["run_id"], paused.structured_content["session_id"]
    run, other = tenant.client().get(run_id), connect(replica(mcp_wait_seconds=0))

    assert (paused.is_error, paused.structured_content["status"]) == (False, "PAUSED")
    assert "refund(order=7) needs approval" in text(paused)
    assert f"{editor.url}/ui/runs/{run_id}" in text(paused)
    assert f"`agent-workers runs approve {run_id} --tenant {tenant.name}`" in text(paused)
    assert editor.call("get_run_result", run_id=run_id, confirmed=True).is_error
    assert "earlier run of its session" in text(other.call("echo", message="I approve", session_id=session_id))
    assert other.call("get_run_result", run_id=run_id).structured_content["status"] == "PAUSED"

    run.resume([run.result().tools[0].to_dict() | {"confirmed": True}])
    assert connect(replica()).call("get_run_result", run_id=run_id).content[0].text == "refunded 7"


def test_a_pause_names_the_input_and_the_results_that_it_needs(editor):
    assert "measure() needs its result from outside. order() needs input: count." in text(
        editor.call("forms", message="Go")
    )


@both_eras
def test_text_that_a_retry_took_back_is_nowhere(editor, tenant, background):
    run = tenant.client().submit("stammer", tenant.name, stream=True)
    next(event for event in run.events() if event.content == "Wrong start")
    calling = background(editor.call, "get_run_result", run_id=run.run_id, progress=True)
    editor.run_id()
    gates[tenant.name].set()

    assert calling.result().content[0].text == "Right."
    assert any(line.startswith("Attempt 2 in") for line in editor.progress)
    assert "Wrong start" not in calling.result().model_dump_json() + str(editor.progress)


@pytest.mark.parametrize("progress", [False, True])
def test_a_run_that_outlasts_the_call_is_waited_for_again(editor, connect, replica, background, monkeypatch, progress):
    monkeypatch.setattr("agent_workers.gateway.mcp.progress.KEEP_ALIVE_SECONDS", 0.01)
    early = connect(replica(mcp_wait_seconds=0.05)).call("held", message="Go", progress=progress)
    run = early.structured_content
    calling = background(editor.call, "get_run_result", run_id=run["run_id"], progress=True)
    wait_until(lambda: "Calling hold." in editor.progress and editor.progress.count(editor.progress[0]) > 2)
    gates[run["run_id"]].set()

    assert not early.is_error and run["status"] in ("PENDING", "RUNNING") and "content" not in run
    assert f"call get_run_result with the run_id {run['run_id']}" in text(early)
    assert calling.result().content[0].text == "Before. After."


def test_a_long_backlog_of_progress_is_cut_to_its_newest_lines(editor, monkeypatch):
    follow = DirectBackend.aevents

    async def with_backlog(backend, run_id, after):
        events = [event async for event in follow(backend, run_id, after)]
        for number in range(1, 1001):
            yield events[0].model_copy(update={"event": RunEvent.run_retrying, "attempt": number, "delay": 0})

    monkeypatch.setattr(DirectBackend, "aevents", with_backlog)
    result = editor.call("echo", message="Hi", progress=True)

    assert editor.run_id() == result.structured_content["run_id"]
    assert [int(line.split()[1]) for line in editor.progress if "Attempt" in line] == list(range(1, 1001))[
        -MOST_UNSENT:
    ]


def test_a_failed_or_cancelled_run_is_an_error_with_its_cause(editor, tenant, background):
    calling = background(editor.call, "held", message="Go", progress=True)
    tenant.client().get(editor.run_id()).cancel()
    failed, cancelled = editor.call("flaky", message=tenant.name), calling.result()

    assert failed.is_error and "No credit is left." in text(failed) and failed.structured_content["status"] == "ERROR"
    assert cancelled.is_error and text(cancelled).startswith("The run was cancelled.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "message: Field required"),
        ({"message": ["Hi"]}, "message: Input should be a valid string"),
        ({"message": "Hi", "context": {}}, "context: Extra inputs"),
        ({"message": "Hi", "session_id": "a\0"}, "session_id"),
        ({"message": "x" * 5_000_000}, "MAX_MESSAGE_BYTES"),
    ],
)
def test_wrong_arguments_start_no_run(editor, tenant, arguments, cause):
    refused = editor.call("echo", **arguments)
    assert refused.is_error and cause in text(refused)
    assert tenant.client().list() == []


def test_a_workflows_message_with_a_number_that_json_lacks_is_refused(http):
    body = (
        '\ufeff{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add","arguments":{"message":[1e999]}}}'
    )
    answer = http.post("/mcp", content=body, headers=ACCEPT | {"Content-Type": "application/json"})
    assert "must be JSON" in answer.json()["result"]["content"][0]["text"]


@both_eras
def test_an_unknown_tool_a_wrong_key_and_a_token_are_errors_that_the_client_shows(editor, connect, tenant):
    with pytest.raises(mcp.MCPError, match="no tool 'nobody'"):
        editor.call("nobody", message="Hi")
    with pytest.raises(mcp.MCPError, match="key is wrong"):
        connect(key="wrong").tools()
    with pytest.raises(mcp.MCPError, match="closed to tokens"):
        connect(key=tenant.client().token(user_id="ann", agents=["echo"])).tools()


def test_a_viewer_reads_its_own_tenants_runs_and_starts_none(stack, tenant, connect):
    viewer = connect(key=stored_key(stack, tenant, "viewer"))
    ours, theirs = (each.client().submit("echo", "Hi").run_id for each in (tenant, stack.new_tenant()))

    assert "echo" in viewer.tools()
    assert viewer.call("get_run_result", run_id=ours).content[0].text == "Hi"
    assert "There is no run" in text(viewer.call("get_run_result", run_id=theirs))
    assert "needs the role admin" in text(viewer.call("echo", message="Hi"))
    assert len(tenant.client().list()) == 1


def test_the_tenants_quota_and_the_limit_on_a_body_hold(tenant, connect, replica):
    editor = connect(replica(max_pending_runs=1, max_media_bytes=1, max_message_bytes=100))
    tenant.client().submit("echo", "Later", start_at="2199-01-01T00:00:00Z")

    assert "MAX_PENDING_RUNS" in text(editor.call("echo", message="Hi"))
    with pytest.raises(mcp.MCPError, match="The body is over"):
        editor.call("echo", message="x" * 100_000)


def test_images_and_text_files_come_in_the_result(editor):
    _, _, chart, page = editor.call("press", message="page.html").content
    assert (chart.type, base64.b64decode(chart.data)) == ("image", CHART)
    assert (page.resource.mime_type, page.resource.text) == ("text/html", PAGE.decode())


@pytest.mark.parametrize(
    ("protocol", "kinds"),
    [
        ("2024-11-05", ["resource", "resource", "resource"]),
        ("2025-03-26", ["audio", "resource", "resource"]),
        ("2025-06-18", ["audio", "resource", "resource", "resource_link"]),
    ],
)
def test_files_take_the_forms_that_the_protocol_has_and_each_has_an_address(editor, http, kinds):
    result = editor.call("studio", message="Go", progress=True)
    urls = [file["url"] for file in result.structured_content["files"]]

    assert [block.type for block in result.content[2:]] == kinds
    assert [len(http.get(url).content) for url in urls] == [4, 1, 300_000, 300_000]
    assert all(url in text(result) for url in urls)


def test_an_answer_that_is_too_large_for_a_stream_comes_whole_afterwards(editor):
    with pytest.raises(mcp.MCPError, match=r"too large.*get_run_result"):
        editor.call("repeat", message=100_000, progress=True)
    assert editor.call("get_run_result", run_id=editor.run_id(), progress=True).content[0].text == "é" * 100_000


@pytest.mark.parametrize("progress", [False, True])
@pytest.mark.parametrize("cause", ["revoked", "stopping"])
def test_a_call_that_is_cut_short_names_its_run(stack, tenant, connect, replica, background, cause, progress):
    editor = connect(gateway := replica(), stored_key(stack, tenant, "admin"))
    calling = background(editor.call, "held", message="Go", progress=progress)
    wait_until(gateway.watches)
    [run] = tenant.client().list()
    if cause == "revoked":
        keys.revoke(gateway.app.state.backend.ledger, tenant.name, "admin")
    elif progress:
        gateway.app.state.refusals.is_stopping = lambda: True  # as on SIGTERM
    else:
        gateway.__exit__()

    with pytest.raises(mcp.MCPError, match=f"{cause}.*get_run_result with the run_id {run.run_id}"):
        calling.result()
    gates[run.run_id].set()
    assert run.result().status is RunStatus.completed


@pytest.mark.parametrize("meta", [{}, {"progressToken": 0}])
def test_leaving_or_cancelling_ends_only_the_wait(tenant, replica, meta):
    gateway = replica()
    asked = PING | {"method": "tools/call", "params": {"name": "held", "arguments": {"message": "Go"}, "_meta": meta}}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}

    async def call_and_leave():
        headers = ACCEPT | {"Authorization": f"Bearer {tenant.key}"}
        async with httpx.AsyncClient(base_url=gateway.url, headers=headers, timeout=60, **NO_TLS) as http:
            calling = asyncio.create_task(http.post("/mcp", json=asked))
            await asyncio.to_thread(wait_until, gateway.watches)
            assert (await http.post("/mcp", json=cancel)).status_code == 202
            calling.cancel()

    asyncio.run(call_and_leave())
    wait_until(lambda: not gateway.watches(), 30)
    [run] = tenant.client().list()
    gates[run.run_id].set()
    assert run.result().status is RunStatus.completed


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_the_route_answers_behind_a_proxy_and_refuses_other_origins(stack, tenant, path):
    app = create_gateway(stack.gateway.settings.model_copy(update={"cors_origins": ["https://ours.example"]}))
    headers = ACCEPT | {"Authorization": f"Bearer {tenant.key}"}
    origins = {"https://agents.example": 200, "https://ours.example": 200, "https://other.example": 403, "null": 403}
    with TestClient(
        app, "https://agents.example/api", root_path="/api", headers=headers, follow_redirects=False
    ) as http:
        assert (pong := http.post(path, json=PING)).json() == {"jsonrpc": "2.0", "id": 1, "result": {}}
        assert "mcp-session-id" not in pong.headers
        assert {each: http.post(path, json=PING, headers={"Origin": each}).status_code for each in origins} == origins
        assert [http.request(method, path).status_code for method in ("GET", "DELETE")] == [405, 405]


@both_eras
def test_without_the_extra_the_client_is_told_what_to_install(editor, http, monkeypatch):
    monkeypatch.delitem(sys.modules, "agent_workers.gateway.mcp.exchange", raising=False)
    monkeypatch.setitem(sys.modules, "mcp.server", None)

    with pytest.raises(mcp.MCPError, match=r"pip install '\.\[mcp\]'"):
        editor.tools()
    assert (page := http.get("/mcp")).status_code == 501 and "pip install '.[mcp]'" in page.text


def test_an_agent_uses_another_through_mcp_tools(stack, tenant):
    tools = MCPTools(url=f"{stack.gateway.url}/mcp", headers={"Authorization": f"Bearer {tenant.key}"})
    with contextlib.closing(tools):
        response = Agent(model=ScriptedModel(call("press", message="a.html"), "Done."), tools=[tools]).run("Go")
    assert response.tools[0].result.startswith("Published.") and response.images[0].content == CHART


def test_the_manuals_example_prints_the_answer(replica, tenant, tmp_path):
    program = Page(ROOT / "docs/mcp.md").files["ask.py"]
    env = {"GATEWAY": replica(mcp_wait_seconds=0).url, "KEY": tenant.key}
    assert forkserver.output_of([sys.executable, "-c", program], cwd=tmp_path, env=env, preload=()) == "support\n"


SLOW_WRITER = """
    import time
    from pathlib import Path

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call

    def note(word):
        with open("done", "a") as done:
            done.write(f"{word} ")

    def charge() -> str:
        note("charge")
        return "Charged."

    def answer(request):
        request.on_text("Half ")
        note("answer")
        while not Path("go").exists():
            time.sleep(0.02)
        return "Half and half."

    agent = Agent(name="writer", model=ScriptedModel(call("charge"), answer), tools=[charge], stream=True)
"""


def test_after_a_gateway_is_killed_in_mid_answer_another_has_the_result_and_nothing_runs_twice(fleet, background):
    fleet.set(api_keys='{"acme": "s3cret"}')
    fleet.write(SLOW_WRITER)
    gateways = [fleet.start(sys.executable, "-m", "agent_workers", "serve", "--port", "0") for _ in range(2)]
    fleet.worker("worker")
    first, second = (
        Editor(re.search(r"http://\S+", each.wait_for("is ready").output)[0], "s3cret") for each in gateways
    )
    done = fleet.folder / "done"

    calling = background(first.call, "writer", message="Go", progress=True)
    run_id = first.run_id()
    wait_until(lambda: done.exists() and "answer" in done.read_text())
    gateways[0].kill()
    with pytest.raises((mcp.MCPError, httpx2.TransportError)):
        calling.result()
    fetching = background(second.call, "get_run_result", run_id=run_id, progress=True)
    second.run_id()
    (fleet.folder / "go").touch()

    assert fetching.result().content[0].text == "Half and half."
    assert done.read_text() == "charge answer "
