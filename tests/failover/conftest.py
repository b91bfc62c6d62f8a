import pytest

from tests.failover.postgres_faults import hasty, route  # noqa: F401
from tests.support.services import Postgres


@pytest.fixture
def primary(postgres):
    """The test's own server. The shared one is asked for only to skip where none is installed."""
    with Postgres() as server:
        yield server
