import pytest

from tests.support.fixtures import unavailable
from tests.support.services import NotInstalled, Redis


@pytest.fixture(scope="module")
def module_redis():
    try:
        server = Redis()
    except NotInstalled as error:
        unavailable(str(error))
    with server:
        yield server


@pytest.fixture(scope="module")
def module_database(postgres):
    with postgres.scratch_database() as url:
        yield url
