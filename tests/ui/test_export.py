import json

from agent_core.testing import replay
from tests.ui.agents import AGENTS


def test_a_run_is_downloaded_from_its_page_and_replayed(sized_page, client):
    run = client.submit("refunder", "Refund it", run_id="order/7?")
    run.result()
    sized_page.goto("/ui/runs/order%2F7%3F")

    with sized_page.expect_download() as download:
        sized_page.get_by_role("link", name="Export").click()

    assert download.value.suggested_filename == "run-order_7_.json"
    assert json.loads((path := download.value.path()).read_bytes()) == run.export()
    assert replay(next(agent for agent in AGENTS if agent.name == "refunder"), path).is_paused
