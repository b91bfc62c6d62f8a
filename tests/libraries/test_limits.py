"""`Meter.charge` writes to the storage of `limits` directly, under the key and window that its limiter reads."""

import time

import pytest
from limits.storage import MemoryStorage, RedisStorage

from agent_core.perform.meter import Meter
from agent_core.support.ids import new_id
from agent_core.values.gate import Gate

ADVICE = "limits counts in another way. Adapt `charge` in agent_core/perform/meter.py before raising the version cap."


@pytest.fixture(params=["memory", "redis"])
def meter(request, monkeypatch):
    if request.param == "redis":
        return Meter(RedisStorage(request.getfixturevalue("redis_url")))
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)  # in memory, a count starts to fade when the clock's minute ends
    return Meter(MemoryStorage())


def test_a_charge_adds_to_the_limiters_count_even_past_the_limit(meter):
    gate = Gate(key=new_id(), tokens_per_minute=100)
    assert meter.take(gate, 10)
    meter.charge(gate, 30)
    assert meter.room(gate)[1] == 60, ADVICE
    meter.charge(gate, 1000)
    assert meter.room(gate)[1] == 0, ADVICE
