"""Fixtures for the contract suite, `test_contract_*.py`, which every store must pass."""

from contextlib import AsyncExitStack

import pytest

from tests.stores.support import opened, unique

# What each kind of store does not do, by the name of the test that asks for it.
GAPS = {
    "file": {},
    "stub": {},
    "live": {},
}


@pytest.fixture
async def connect(server, request):
    """Opens one more store object on the same file or server, for the same new agent."""
    if gap := GAPS[request.node.callspec.params["server"]].get(request.node.originalname):
        pytest.skip(gap)
    agent = unique("agent")
    async with AsyncExitStack() as stack:
        yield lambda **options: stack.enter_async_context(
            opened(server.url, **{"agent": agent} | options)
        )


@pytest.fixture
async def here(connect):
    return await connect()


@pytest.fixture
async def there(connect):
    return await connect()
