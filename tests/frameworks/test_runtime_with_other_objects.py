import sys

import anyio
import pytest

from agentkit_client import DefinitionError
from agentkit_client.frameworks import Passthrough
from agentkit_client.testing import say

pytestmark = pytest.mark.stub_only

PLAIN_RUN = """
import asyncio, sys
from agentkit_client import Agent, AgentRuntime

async def main():
    async with AgentRuntime(sys.argv[1]) as runtime:
        print((await runtime.run(Agent(name="plain", model=sys.argv[2]), "go")).text)

asyncio.run(main())
loaded = {name.removeprefix("agentkit_client._bridges.") for name in sys.modules}
print(sorted(loaded & {"translation", "skills", "yaml"}))
"""


async def test_a_plain_agent_imports_no_bridge(server):
    command = [sys.executable, "-c", PLAIN_RUN, server.url, server.model.add([say("Hi")])]
    assert (await anyio.run_process(command)).stdout.split() == [b"Hi", b"[]"]


@pytest.mark.parametrize(
    ("agent", "advice"),
    [(object(), "not object: the other kinds"), ({"name": "a"}, "RawConfig"), (None, "NoneType")],
)
async def test_an_unknown_kind_of_agent_is_refused(runtime, agent, advice):
    with pytest.raises(DefinitionError, match=advice):
        await runtime.start(agent, "go")


def test_passthrough_takes_only_what_a_library_can_run():
    with pytest.raises(DefinitionError, match="not function"):
        Passthrough(lambda prompt: prompt)
