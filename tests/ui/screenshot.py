"""Makes docs/runs-page.png: `python -m tests.ui.screenshot`. The workers are real; the models follow scripts."""

import asyncio
import tempfile
import time
from contextlib import contextmanager

from agent_core import Agent, ToolContext, tool
from agent_core.testing import ScriptedModel, call
from agent_workers.settings import Settings
from agent_workers.ui.app import create_app
from tests.support.fleet import ROOT, Fleet
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_until
from tests.ui.support import chromium, serving

NOTES = {
    "Porto": "Crowded in summer, quiet in winter. Four rivals within a short walk.",
    "Braga": "Steady trade from students all year. The only rival is closing.",
}


def read_notes(city: str) -> str:
    time.sleep(0.9 if city == "Porto" else 0.6)
    return NOTES[city]


@tool(retries=2, delay_between_retries=1)
def forecast_profit(context: ToolContext) -> dict:
    time.sleep(0.7)
    if context.attempt == 1:
        raise TimeoutError("the warehouse didn't answer")
    return {"Porto": 4500, "Braga": 7000}


@tool(queue="email")
def send_report(to: str) -> str:
    return f"Sent to {to}."


@tool(requires_confirmation=True)
def refund(order: int, euros: float, reason: str) -> str:
    return f"Refunded {euros} euros for order {order}."


def after(seconds, reply):
    async def answer(request):
        await asyncio.sleep(seconds)
        return reply

    return answer


def hand_to(member, task):
    return call(f"transfer_task_to_{member}", task_description=task, expected_output="Two sentences.")


researcher = Agent(
    name="researcher",
    role="Finds out what each place is like.",
    tools=[read_notes],
    model=ScriptedModel(
        after(0.8, [call("read_notes", city=city) for city in NOTES]),
        after(1.3, "Braga trades steadily all year, and its only rival is closing. Porto is seasonal and crowded."),
        id="small-model",
    ),
)
analyst = Agent(
    name="analyst",
    role="Works out the figures.",
    tools=[forecast_profit],
    model=ScriptedModel(
        after(0.6, call("forecast_profit")),
        after(0.9, "Braga should clear €7,000 a month, and Porto €4,500."),
        id="small-model",
    ),
)
CONCLUSION = (
    "Open in Braga. It should clear €7,000 a month against Porto's €4,500, its trade holds up through the winter, "
    "and its only rival is closing. I am sending the report to the board."
)
research = Agent(
    name="research",
    team=[researcher, analyst],
    tools=[send_report],
    model=ScriptedModel(
        after(
            1.1,
            [
                "I will ask the researcher and the analyst at the same time.",
                hand_to("researcher", "Compare Porto and Braga as places for a shop."),
                hand_to("analyst", "Forecast a shop's monthly profit in each city."),
            ],
        ),
        after(1.5, [CONCLUSION, call("send_report", to="board@example.com")]),
        "The board has the report.",
        id="large-model",
    ),
)
support = Agent(
    name="support",
    tools=[refund],
    model=ScriptedModel(call("refund", order=7, euros=34.5, reason="Arrived broken"), "It is refunded."),
)


@contextmanager
def scene():
    """Gives the gateway's URL, a client, and a team's run whose last tool has no worker."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        postgres.scratch_database() as database_url,
        Redis() as redis,
        Fleet(folder, database_url, redis.url) as fleet,
        serving(create_app(Settings(_env_file=None, database_url=database_url, redis_url=redis.url))) as url,
    ):
        fleet.workers("worker-1", "worker-2", "worker-3", agents=__file__, options=["--queues", "agents"])
        for paused in fleet.client.submit_many("support", ["My teapot arrived broken."] * 3):
            paused.result()
        question = "Should we open our next shop in Porto or in Braga? Tell the board what you find."
        run = fleet.client.submit("research", question, session_id="next-shop", user_id="planning")
        wait_until(lambda: any(step.name == "send_report" for step in run.steps()), timeout=120)
        yield url, fleet.client, run


if __name__ == "__main__":
    with chromium() as browser, scene() as (url, _, run):
        page = browser.new_page(viewport={"width": 1280, "height": 860}, device_scale_factor=1.2)
        page.goto(f"{url}/ui/runs/{run.run_id}")
        columns = page.locator(".columns").bounding_box()
        shown = {"x": 0, "y": 0, "width": 1280, "height": columns["y"] + columns["height"] + 24}
        page.screenshot(path=ROOT / "docs/runs-page.png", animations="disabled", clip=shown)
