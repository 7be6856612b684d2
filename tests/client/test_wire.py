import msgspec
import pytest

from agentkit_client import AgentClient, AgentRequest, DefinitionError
from tests.support import canned
from tests.support.tools import collect


@pytest.fixture
async def client(stub):
    async with AgentClient(stub.url) as client:
        yield client


@pytest.mark.parametrize(
    ("request_", "json"),
    [
        (AgentRequest(name="a", version=3), '{"name":"a","version":3}'),
        (
            AgentRequest(agent_config={"name": "a"}, session_id="s", static_plan={"steps": []}),
            '{"agentConfig":{"name":"a"},"sessionId":"s","static_plan":{"steps":[]}}',
        ),
        (AgentRequest(framework="openai", raw_config={}), '{"framework":"openai","rawConfig":{}}'),
        (AgentRequest(framework="skill", skill_ref={}), '{"framework":"skill","skillRef":{}}'),
    ],
)
def test_the_request_forms_leave_nulls_out(request_, json):
    assert msgspec.json.encode(request_).decode() == json


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "a", "agent_config": {}},
        {"framework": "openai"},
        {"name": "a", "raw_config": {}},
    ],
)
def test_the_request_forms_exclude_each_other(fields):
    with pytest.raises(DefinitionError, match="exactly one"):
        AgentRequest(**fields)


@pytest.mark.parametrize("key", ["executionId", "workflowId", "id", "correlationId"])
async def test_every_key_for_the_execution_id(stub, client, key):
    stub.inject("start", canned.json_reply({key: "run-1", "newField": True}))
    assert (await client.start_agent(AgentRequest(name="a"))).execution_id == "run-1"


@pytest.mark.parametrize(
    "pending",
    [
        {"tool_name": "pay", "parameters": {"sum": 1}},
        {"tool_name": None, "toolCalls": [{"name": "pay", "args": {"sum": 1}}]},
    ],
)
async def test_both_shapes_of_a_pending_tool(stub, client, pending):
    stub.inject("status", canned.json_reply({"status": "RUNNING", "pendingTool": pending}))
    [asked] = (await client.get_agent_status("run-1")).pending_tool.tool_calls
    assert (asked.name, asked.args) == ("pay", {"sum": 1})


@pytest.mark.parametrize(
    ("reason", "query"), [(None, {}), (" ", {}), ("a&b=c", {"reason": "a&b=c"})]
)
async def test_a_cancel_reason(stub, client, reason, query):
    seen = []

    async def record(request, handler):
        seen.append(dict(request.query))
        return await canned.json_reply(None)(request, handler)

    stub.inject("cancel", record)
    await client.cancel_agent("run-1", reason)
    assert seen == [query]


async def test_a_stream_resumes_and_passes_unknown_events_on(stub, client):
    resumed_at = []

    async def second_connection(request, handler):
        resumed_at.append(request.headers["Last-Event-ID"])
        return await canned.sse(canned.frame(2, "done"))(request, handler)

    stub.inject("stream", canned.sse(canned.frame(1, "novelty", extra=1), b"id:2\ndata:{"))
    stub.inject("stream", second_connection)
    assert [event.type for event in await collect(client.stream_sse("run-1"))] == [
        "novelty",
        "done",
    ]
    assert resumed_at == ["1"]
