"""The three examples that wait, on one worker with one slot."""

from dataclasses import replace
from datetime import timedelta

import pytest

from agent_core import ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers.testing import embedded
from examples import catalogue, expenses, supplier
from tests.support.mock_openai import ANSWER


def describe(request):
    item = request.messages[-1].text
    return ModelProviderError("Refused.", 400) if item == "small black mug" else f"A fine {item}."


def pay(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("reimburse", employee="Ann", euros=last.text)


@pytest.fixture(scope="module")
def client():
    copywriter = replace(catalogue.copywriter, model=ScriptedModel(describe))
    clerk = replace(expenses.expenses, model=ScriptedModel(pay))
    with embedded([supplier.get_quote, catalogue.describe_catalogue, copywriter, clerk], concurrency=1) as client:
        yield client


@pytest.fixture(autouse=True)
def _nothing_sent_or_paid():
    supplier.outbox.clear()
    expenses.transfers.clear()


def test_the_suppliers_reply_ends_the_wait(client, monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda prompt: client.skip(timedelta(days=2)) or "40")
    supplier.main(client, "tea")
    assert (capsys.readouterr().out, len(supplier.outbox)) == ("The supplier offers tea for 40.0 euros.\n", 1)


def test_a_silent_supplier_is_given_up_after_three_days(client):
    run = client.submit("get_quote", "tea")
    client.skip(timedelta(days=3))
    assert run.result(30).content == "The supplier didn't answer about tea."


def test_each_item_is_described_and_a_failed_one_is_reported(client):
    report = client.submit("describe_catalogue", 22).result(120).content
    assert (len(report["described"]), list(report["failed"])) == (21, ["small black mug"])
    assert all(text == f"A fine {item}." for item, text in report["described"].items())
    assert len(set(catalogue.load_items(1000))) == 200


def test_only_an_expense_above_500_euros_asks_and_it_expires_after_a_day(client):
    small, approved, ignored = (client.submit("expenses", euros) for euros in ("500", "501", "900"))
    assert small.result(30).content == "Paid 500.00 euros to Ann."
    [asked] = approved.result(30).tools_requiring_confirmation
    asked.confirmed = True
    approved.resume([asked])

    client.skip(timedelta(days=1))

    assert "expired" in ignored.result(30).content
    assert list(expenses.transfers.values()) == [("Ann", 500), ("Ann", 501)]


@pytest.mark.parametrize(("name", "argument"), [("catalogue.py", "2"), ("expenses.py", "Reimburse Ann.")])
def test_the_scripts_run_in_one_process(run_directly, name, argument):
    assert ANSWER.split()[0] in run_directly(name, argument)
