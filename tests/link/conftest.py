import pytest

from tests.conftest import HAS_LAB, NO_LAB
from tests.link.site import Account, Site


@pytest.fixture(scope="session")
def account():
    if not HAS_LAB:
        pytest.skip(NO_LAB)
    account = Account()
    yield account
    account.remove()


@pytest.fixture
async def site(account):
    site = Site(account)
    yield site
    await site.close()


@pytest.fixture(params=["auto", "ssh"])
def either(request, site):
    """The site, reached once by each transport."""
    site.transport = request.param
    return site
