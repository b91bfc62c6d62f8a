from dataclasses import replace

import pytest

from agent_core.testing import ScriptedModel, call
from agent_workers.testing import embedded
from examples import support as example
from tests.support.mock_openai import ANSWER


@pytest.fixture
def payments(monkeypatch):
    monkeypatch.setattr(example, "payments", example.Payments())
    return example.payments


@pytest.fixture
def handle():
    model = ScriptedModel(call("find_order", order_id=7), call("refund", order_id=7), "That is settled.")
    with embedded([replace(example.support, model=model)]) as client:
        yield client.submit("support", "Order 7 arrived broken.")


def answer(handle, *, confirmed):
    [refund] = handle.result(timeout=30).tools_requiring_confirmation
    refund.confirmed = confirmed
    handle.resume([refund])
    return handle.result(timeout=30)


def test_a_refund_is_paid_only_once_it_is_approved(payments, handle):
    assert handle.result(timeout=30).is_paused
    assert not payments.refunds

    assert answer(handle, confirmed=True).tools[-1].result == "Refunded 34.00 for the teapot."
    assert list(payments.refunds.values()) == [3400]


def test_a_rejected_refund_isnt_paid(payments, handle):
    assert answer(handle, confirmed=False).tools[-1].tool_call_error
    assert not payments.refunds


def test_a_refund_whose_receipt_is_lost_is_retried_and_paid_once(payments, handle):
    def pay_and_lose_the_receipt(cents, *, idempotency_key):
        del payments.refund  # so that the next attempt finds the real method
        payments.refund(cents, idempotency_key=idempotency_key)
        raise ConnectionError

    payments.refund = pay_and_lose_the_receipt
    assert not answer(handle, confirmed=True).tools[-1].tool_call_error
    assert list(payments.refunds.values()) == [3400]


def test_the_script_asks_for_the_approval(run_directly):
    printed = run_directly("support.py", "I want a refund.", typed="y\n")
    assert "Approve refund(order_id=7)?" in printed
    assert ANSWER in printed
