"""In a process of its own, since a tracer provider can be set only once."""

import sys

from tests.agentkit.programs import running
from tests.agentkit.support import echo

CALLER = """
import asyncio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from agentkit_client.agentkit import AgentKitRuntime

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
trace.set_tracer_provider(provider)

async def main():
    async with AgentKitRuntime(app="echo") as runtime:
        await runtime.run("private words", session_id="chat-7")

asyncio.run(main())
"""


async def test_a_run_has_a_span_without_content(host, tmp_path):
    variables = {"AGENTKIT_URL": await host(echo, "server"), "OTEL_SDK_DISABLED": "false"}
    async with running(sys.executable, "-c", CALLER, home=tmp_path, **variables) as program:
        assert await program.ended() == 0, program.output
    for expected in ('"invoke_agent echo"', '"agentkit"', '"chat-7"'):
        assert expected in program.output
    assert "private" not in program.output
