"""Real servers as pytest fixtures. Under xdist, each process starts its own."""

import os

import pytest

from tests.support.services import NotInstalled, Postgres, Redis


def unavailable(reason):
    """Skip for want of a program, except in CI, where a skip would hide a broken set-up."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _installed(server_class):
    try:
        return server_class()
    except NotInstalled as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def postgres():
    """Shared by many tests: one that stops or restarts a server makes its own `Postgres()`."""
    with _installed(Postgres) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.scratch_database() as url:
        yield url


@pytest.fixture
def pgvector_url(postgres):
    """A fresh database in which the `vector` extension is available, but not yet created."""
    if not postgres.has_extension("vector"):
        unavailable(f"{postgres.programs} has no pgvector. Install conda-forge's in .cache/postgres, as .ci/run does.")
    with postgres.scratch_database() as url:
        yield url


@pytest.fixture
def redis_server():
    """The test's own, so it may be stopped and restarted."""
    with _installed(Redis) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url
