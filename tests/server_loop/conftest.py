import pytest

from agentkit_client import AgentRuntime, Limits


@pytest.fixture
async def runtime(server):
    """One that looks into a stalled task within a second."""
    async with AgentRuntime(server.url, limits=Limits(stall_after=0.5)) as runtime:
        yield runtime
