import pytest

from agent_core import PostgresStorage
from agent_core.support.engine import parse_url
from agent_workers import Client, Settings, SetupError

GOOD = {"database_url": "sqlite://", "redis_url": "redis://127.0.0.1/0"}


@pytest.mark.parametrize("password", ["hunt@er2", "hunt@er2/x", "hunt@x:er2", "hunt@er2?x", "hunt@x=er2"])
def test_an_at_in_a_database_password_is_refused_before_it_passes_for_a_host(password):
    url = f"postgresql://me:{password}@127.0.0.1/db"
    for use in (lambda: Client(**GOOD | {"database_url": url}), lambda: PostgresStorage("sessions", db_url=url)):
        with pytest.raises((SetupError, ValueError), match="%40") as refusal:
            use()
        assert "er2" not in str(refusal.value)


@pytest.mark.parametrize("password", ["hunter2/x", "hunter2?x", "12#hunter2", "[hunter2]"])
def test_a_reserved_character_in_a_redis_password_is_refused_unshown(password):
    with pytest.raises(SetupError, match="Percent-encode") as refusal:
        Client(**GOOD | {"redis_url": f"redis://:{password}@127.0.0.1/0"})
    assert "hunter2" not in str(refusal.value)


def test_unambiguous_urls_pass():
    database = parse_url("postgresql://me@corp:a%40b/c#@127.0.0.1/db?application_name=a@b")
    assert (database.username, database.password, database.host) == ("me@corp", "a@b/c#", "127.0.0.1")
    assert Settings(redis_url=(url := "redis://me:a@b%2F@[::1]:6379/0")).redis == url
