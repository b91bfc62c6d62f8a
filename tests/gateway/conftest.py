import pytest

from tests.support.gateway import closed_port, stack, tenant  # noqa: F401


@pytest.fixture
def http(tenant):  # noqa: F811
    return tenant.http()
