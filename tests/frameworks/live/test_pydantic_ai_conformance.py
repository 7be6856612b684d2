"""pydantic-ai's own suite for durable engines."""

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from agentkit_client import AgentError, AgentRuntime
from agentkit_client._bridges.pydantic_ai.capability import Durability
from agentkit_client._engine.journal import entries
from tests.recovery.copies import copy_of
from tests.stores.support import opened


def is_unit(entry):
    is_step = isinstance(entry, entries.Noted | entries.Replied)
    return is_step and not entry.key.endswith(".failure")


class Engine:
    name = "agentkit_client"

    def __init__(self, url):
        self._url = url

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        self._agent = agent
        async with AgentRuntime(self._url, agents=[agent]) as runtime:
            return await self._ended(await runtime.start(agent, prompt))

    async def recover(self, run, *, after=None):
        """A copy of the run that stops before its end, or after some of its units."""
        async with opened(self._url, self._agent.name) as process:
            record, whole = await process.store.record(run.id), await process.store.read(run.id)
            units = [n for n, each in enumerate(whole.entries) if is_unit(entries.decode(each))]
            count = len(whole.entries) - 1 if after is None else units[after - 1] + 1
            stop = process.serve()
            lease = await copy_of(process, record, whole, count)
            stop()
            await lease.release()
        async with AgentRuntime(self._url, agents=[self._agent]) as runtime:
            return await self._ended(await runtime.attach(lease.run.id))

    async def _ended(self, handle):
        result = await handle.wait_for_result(check=False)
        async with opened(self._url) as process:
            stored = map(entries.decode, (await process.store.read(result.execution_id)).entries)
        output = result.text if result.ok else AgentError(result.reason)
        return EngineRun(
            result.execution_id, output, [each.key for each in stored if is_unit(each)]
        )


class TestOnAFile(DurableEngineSuite):
    @pytest.fixture
    def engine(self, file):
        return Engine(file.url)


class TestOnConductor(DurableEngineSuite):
    pytestmark = pytest.mark.fixed_names

    @pytest.fixture
    def engine(self, live):
        return Engine(live.url)
