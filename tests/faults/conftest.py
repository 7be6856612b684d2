import pytest

from agentkit_client import AgentRuntime, Limits
from tests.support.tools import Gate


@pytest.fixture
async def runtime(server):
    """One that looks into a stalled task within a second."""
    async with AgentRuntime(server.url, limits=Limits(stall_after=0.5)) as runtime:
        yield runtime


@pytest.fixture
async def gate():
    return Gate()
