import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, Sampler

from agentkit_client import AgentError, AgentRuntime, tool
from agentkit_client.testing import call, fail, say
from tests.support.tools import approve, recorder

tracer = trace.get_tracer("the application")


class Switch(Sampler):
    """A provider can be set only once, so this turns it off for the other tests."""

    sampler = ALWAYS_OFF

    def should_sample(self, *args, **kwargs):
        return self.sampler.should_sample(*args, **kwargs)

    def get_description(self):
        return "Switch"


@pytest.fixture(scope="module")
def exporter():
    exporter, switch = InMemorySpanExporter(), Switch()
    provider = TracerProvider(sampler=switch)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    switch.sampler = ALWAYS_ON
    yield exporter
    switch.sampler = ALWAYS_OFF


@pytest.fixture
def spans(exporter):
    exporter.clear()
    return lambda: {span.name: span for span in exporter.get_finished_spans()}


@pytest.fixture
def agent(make_agent):
    @tool(approval_required=True)
    def refund(order_id: str):
        with tracer.start_as_current_span("payment"):
            return "private result"

    return make_agent(call("refund", order_id="private id"), say("private answer"), tools=[refund])


def chat_of(agent):
    return f"chat {agent.model.partition('/')[2]}"


def parents(spans):
    names = {span.context.span_id: name for name, span in spans.items()}
    return {name: span.parent and names[span.parent.span_id] for name, span in spans.items()}


async def test_a_run_is_one_trace_without_content(runtime, agent, spans):
    with tracer.start_as_current_span("request"):
        result = await runtime.run(agent, "private prompt", session_id="s1", on_pause=approve)

    run = f"invoke_agent {agent.name}"
    assert parents(spans()) == {
        "request": None,
        run: "request",
        chat_of(agent): run,
        "pause approval": run,
        "execute_tool refund": run,
        "payment": "execute_tool refund",
    }
    assert spans()[run].attributes.items() >= {
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.name", agent.name),
        ("gen_ai.conversation.id", "s1"),
        ("gen_ai.usage.input_tokens", 20),
        ("gen_ai.usage.output_tokens", 10),
        ("agentkit.execution.id", result.execution_id),
    }
    assert (
        spans()["execute_tool refund"].attributes["gen_ai.tool.call.id"] == result.tool_calls[0].id
    )
    assert "private" not in "".join(span.to_json() for span in spans().values())


async def test_a_members_tool_belongs_to_the_teams_run(runtime, make_agent, agent, spans):
    team = make_agent(say("first"), name="first") >> agent
    await runtime.run(team, "go", on_pause=approve)
    assert parents(spans())["execute_tool refund"] == f"invoke_agent {team.name}"


@pytest.mark.stub_only
async def test_content_is_recorded_when_asked_for(runtime, agent, spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True")
    await runtime.run(agent, "private prompt", on_pause=approve)
    run, called = spans()[f"invoke_agent {agent.name}"], spans()["execute_tool refund"]
    assert "private prompt" in run.attributes["gen_ai.input.messages"]
    assert "private answer" in run.attributes["gen_ai.output.messages"]
    assert called.attributes["gen_ai.tool.call.arguments"] == '{"order_id":"private id"}'
    assert called.attributes["gen_ai.tool.call.result"] == "private result"


@pytest.mark.stub_only
async def test_failures_are_marked_by_their_type_alone(runtime, make_agent, spans):
    def explode():
        raise KeyError("private")

    agent = make_agent(call("explode"), fail("private"), tools=[explode])
    for target in (agent, "never_deployed"):
        with pytest.raises(AgentError):
            await runtime.run(target, "go")
    assert {name: span.attributes["error.type"] for name, span in spans().items()} == {
        "execute_tool explode": "KeyError",
        chat_of(agent): "ModelError",
        f"invoke_agent {agent.name}": "FAILED",
        "invoke_agent never_deployed": "AgentNotFoundError",
    }
    assert "private" not in "".join(span.to_json() for span in spans().values())


@pytest.mark.stub_only
async def test_closing_the_runtime_ends_the_spans_of_open_runs(server, make_agent, spans):
    agent = make_agent(call("refund", order_id="1"), tools=[recorder(approval_required=True)[0]])
    async with AgentRuntime(server.url) as runtime:
        handle = await runtime.start(agent, "go")
        assert await handle.wait_until_waiting() == await handle.wait_until_waiting()
        assert spans().keys() == {chat_of(agent)}
    assert spans().keys() == {chat_of(agent), "pause approval", f"invoke_agent {agent.name}"}


def test_a_run_imports_no_extra():
    """The table of prices needs pydantic, so that comes with the first reply."""
    code = (
        "import asyncio, sys, examples.demo; asyncio.run(examples.demo.main(live=False));"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    imported = set(shown.stdout.splitlines()[-1].split())
    assert "aiohttp" in imported
    assert not imported & {"opentelemetry", "rich", "typer", "yaml", "pytest"}
