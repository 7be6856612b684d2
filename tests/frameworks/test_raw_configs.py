"""Raw configs on the real server, which is the only one that reads them."""

import pytest

from agentkit_client import AgentRunError, AgentRuntime, UnsupportedError, tool
from agentkit_client.frameworks import RawConfig
from agentkit_client.testing import call, say
from tests.frameworks.steps import REFUND
from tests.support.tools import approve, recorder

pytestmark = pytest.mark.live_only

TEXT = "Be brief, ${SERVER_ONLY}"


def with_a_tool(framework, name, model, **flags):
    entry = {"_worker_ref": "refund", **flags}
    own = {
        "openai": {"instructions": TEXT, "tools": [entry]},
        "google_adk": {"instruction": TEXT, "tools": [entry]},
        "vercel_ai": {"system": TEXT, "tools": {"refund": {"description": "Refunds", **flags}}},
        "langgraph": {"instructions": TEXT, "tools": [entry]},
    }
    return {"name": name, "model": model, **own[framework]}


async def compile_deploy_and_start(server, raw, name, prompt):
    """The results of a start by name, from a runtime that serves nothing, and of an inline one."""
    async with AgentRuntime(server.url, agents=[raw]) as host, AgentRuntime(server.url) as caller:
        compiled = await host.plan(raw)
        assert compiled.workflow_def["name"] == name
        by_name = await caller.run(name, prompt)
    async with AgentRuntime(server.url) as runtime:
        inline = await runtime.run(raw, prompt)
    return compiled.workflow_def["metadata"]["agent_sdk"], [by_name, inline]


@pytest.mark.parametrize("framework", ["openai", "google_adk", "vercel_ai", "langgraph"])
async def test_an_agent_with_a_tool(server, name, framework):
    refund, calls = recorder()
    model = server.model.add(REFUND)
    raw = RawConfig(framework, with_a_tool(framework, name, model), tools=[refund])

    sent_as, results = await compile_deploy_and_start(server, raw, name, "go")
    assert (sent_as, calls) == (framework, ["42", "42"])
    for result in results:
        assert (result.text, [c.result for c in result.tool_calls]) == ("Refunded", ["done 42"])
    request = server.model.requests_to(model)[0]
    assert TEXT in request.instructions
    assert request.tools["refund"]["parameters"]["required"] == ["order_id"]


@pytest.mark.parametrize("framework", ["langchain", "langgraph", "claude_agent_sdk"])
async def test_a_passthrough_worker(server, name, framework):
    workers = {f"{name}_work": lambda task: {"result": task["prompt"].upper()}}
    raw = RawConfig(framework, {"name": name, "_worker_name": f"{name}_work"}, workers=workers)

    sent_as, results = await compile_deploy_and_start(server, raw, name, "quiet")
    assert (sent_as, [result.text for result in results]) == (framework, ["QUIET", "QUIET"])


async def test_a_skill(server, name):
    name = name.replace("_", "-")
    count = tool(lambda command: len(command), name=f"{name}__count")
    model = server.model.add([call(count.name, command="four"), say("Counted")])
    config = {
        "model": model,
        "skillMd": f"\ufeff---\r\nname: {name}\r\n---\r\n{TEXT}",
        "scripts": {"count": {"filename": "count.py", "language": "python"}},
    }
    raw = RawConfig("skill", config, tools=[count])

    sent_as, results = await compile_deploy_and_start(server, raw, name, "go")
    assert (sent_as, [result.tool_calls[0].result for result in results]) == ("skill", [4, 4])
    assert server.model.requests_to(model)[0].instructions.startswith(TEXT)


async def test_a_graph_of_workers(runtime, name):
    def shout(task):
        return {"state": task["state"], "result": "SHOUTED"}

    graph = {
        "nodes": [{"name": "shout", "_worker_ref": f"{name}_shout"}],
        "edges": [
            {"source": "__start__", "target": "shout"},
            {"source": "shout", "target": "__end__"},
        ],
    }
    raw = RawConfig("langgraph", {"name": name, "_graph": graph}, workers={f"{name}_shout": shout})
    assert (await runtime.run(raw, "go")).text == "SHOUTED"


@pytest.mark.parametrize(
    ("framework", "flags", "options"),
    [
        ("openai", {"needs_approval": True}, {}),
        ("google_adk", {"require_confirmation": True}, {}),
        ("vercel_ai", {"needsApproval": True}, {}),
        ("langgraph", {}, {"approval_required": True}),
    ],
)
async def test_an_approval_pauses(server, runtime, name, framework, flags, options):
    refund, calls = recorder(**options)
    model = server.model.add(REFUND)
    raw = RawConfig(framework, with_a_tool(framework, name, model, **flags), tools=[refund])
    handle = await runtime.start(raw, "go")

    pause = await handle.wait_until_waiting()
    assert ([c.name for c in pause.tool_calls], calls) == (["refund"], [])
    await handle.approve()
    assert ((await handle.wait_for_result()).text, calls) == ("Refunded", ["42"])
    assert TEXT in server.model.requests_to(model)[0].instructions


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_closure_is_served_inside_an_agent_tool(server, runtime, name, guarded):
    refund, calls = recorder(approval_required=guarded)
    inner = with_a_tool("openai", f"{name}_clerk", server.model.add(REFUND))
    config = {
        "name": name,
        "model": server.model.add([call("clerk", request="refund 42"), say("Done")]),
        "tools": [{"_type": "AgentTool", "name": "clerk", "agent": inner}],
    }
    pauses = []

    async def note(handle, pause):
        pauses.append(pause.agent_name)
        await approve(handle, pause)

    result = await runtime.run(RawConfig("openai", config, tools=[refund]), "go", on_pause=note)
    assert (result.text, calls, pauses) == ("Done", ["42"], [inner["name"]] * guarded)


async def test_an_output_guardrail_is_enforced(server, runtime, name):
    def veto(task):
        return {"passed": False, "on_fail": "raise", "message": f"not {task['content']}"}

    config = {
        "name": name,
        "model": server.model.add([say("that")]),
        "output_guardrails": [{"name": "veto", "_worker_ref": f"{name}_veto"}],
    }
    with pytest.raises(AgentRunError, match="not that"):
        await runtime.run(RawConfig("openai", config, workers={f"{name}_veto": veto}), "go")


async def test_a_worker_that_returns_no_dict_fails_the_run(runtime, name):
    raw = RawConfig("langchain", {"name": name}, workers={name: lambda task: "text"})
    with pytest.raises(AgentRunError, match="must return a dict"):
        await runtime.run(raw, "go")


@pytest.mark.parametrize(
    "option", [{"model": "openai/other"}, {"max_duration": 5}, {"context": {"a": 1}}]
)
async def test_an_override_that_would_be_ignored_is_refused(runtime, name, option):
    with pytest.raises(UnsupportedError, match=next(iter(option))):
        await runtime.start(RawConfig("langchain", {"name": name}), "go", **option)
