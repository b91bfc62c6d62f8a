import pytest

from tests.failover.postgres_faults import hasty, route  # noqa: F401
from tests.support.services import Postgres


@pytest.fixture
def primary():
    """The test's own server."""
    with Postgres() as server:
        yield server
