import pytest

from agent_core import PostgresMemoryDb, PostgresStorage, SqliteMemoryDb, SqliteStorage
from agent_core.memory.db import InProcessMemoryDb
from agent_core.storage.in_process import InProcessStorage
from agent_core.support.engine import new_engine, parse_url

PLACES = ["in process", "sqlite", "postgres"]


def engine_in(place, request):
    folder = request.getfixturevalue("tmp_path")
    url = request.getfixturevalue("postgres_url") if place == "postgres" else f"sqlite:///{folder}/store.db"
    engine = new_engine(parse_url(url))
    request.addfinalizer(engine.dispose)
    return engine


def store_in(place, request, in_process, sqlite, postgres):
    if place == "in process":
        return in_process()
    return (postgres if place == "postgres" else sqlite)("kept", db_engine=engine_in(place, request))


@pytest.fixture(params=PLACES)
def storage(request):
    return store_in(request.param, request, InProcessStorage, SqliteStorage, PostgresStorage)


@pytest.fixture(params=PLACES)
def memory_db(request):
    return store_in(request.param, request, InProcessMemoryDb, SqliteMemoryDb, PostgresMemoryDb)
