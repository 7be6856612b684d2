"""Without a stream, a run looks just as it does with one."""

import pytest

from agentkit_client import AgentRuntime, Limits, SSEUnavailableError
from agentkit_client.testing import call, say
from tests.support.gateway import gateway
from tests.support.tools import approve, collect, recorder


@pytest.fixture
async def url_without_sse(server):
    async with gateway(server) as url:
        yield url


@pytest.fixture
def agent(make_agent):
    steps = call("lookup", order_id="1"), call("refund", order_id="1"), say("Done")
    return make_agent(*steps, tools=[recorder("lookup")[0], recorder(approval_required=True)[0]])


async def story(url, agent, **options):
    """What a user sees of one run, without the ids."""
    async with AgentRuntime(url, **options) as runtime:
        *events, done = await collect(runtime.stream(agent, "go", on_pause=approve))
    fields = ("type", "agent_name", "name", "args", "result", "text")
    return (
        [[getattr(event, field, None) for field in fields] for event in events],
        [(e.pause.kind, repr(e.pause.tool_calls)) for e in events if e.type == "waiting"],
        (done.result.text, done.result.token_usage, [c.result for c in done.result.tool_calls]),
    )


async def test_with_sse_refused(server, url_without_sse, agent):
    streamed = await story(server.url, agent)
    turn = ["thinking", "tool_call", "tool_result"]
    paused_turn = ["thinking", "waiting", "decision", "tool_call", "tool_result"]
    assert [event[0] for event in streamed[0]] == [*turn, *paused_turn, "thinking", "text"]
    assert await story(url_without_sse, agent) == streamed


async def test_the_client_reports_the_refusal(url_without_sse, make_agent):
    async with AgentRuntime(url_without_sse) as runtime:
        handle = await runtime.start(make_agent(say("ok")), "go")
        with pytest.raises(SSEUnavailableError):
            await collect(runtime.client.stream_sse(handle.execution_id))


@pytest.mark.stub_only
async def test_with_no_stream_to_spare(server, agent):
    polled = await story(server.url, agent, limits=Limits(max_streams=0))
    assert server.hits["stream"] == 0
    assert polled == await story(server.url, agent)
