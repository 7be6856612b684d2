"""What a model is sent, turn after turn."""

import itertools

import anyio
import msgspec
import pytest

from agentkit_client import AgentRunError, AgentRuntime, RegexGuardrail, ToolContext, tool
from agentkit_client.testing import call, fail, say
from tests.support.tools import Gate, approve, recorder


def fetch(page: int, size: int = 0) -> str:
    return f"page-{page}-body" + "x" * size


def whole(request):
    return msgspec.json.encode(request.body).decode()


def items(request):
    return request.body.get("input") or request.body["messages"]


def assert_each_result_is_sent_once(requests, pages):
    last = requests[-1]
    assert [(each.name, each.arguments, each.result) for each in last.calls] == [
        ("fetch", {"page": page}, f"page-{page}-body") for page in pages
    ]
    assert [whole(last).count(f"page-{page}-body") for page in pages] == [1] * len(pages)
    for earlier, later in itertools.pairwise(requests):
        assert items(later)[: len(items(earlier))] == items(earlier)


async def test_each_result_is_sent_once_beside_its_call(runtime, make_for_provider, sent):
    turns = call("fetch", page=1), [call("fetch", page=2), call("fetch", page=3)], say("Done")
    agent = make_for_provider(*turns, tools=fetch)
    assert (await runtime.run(agent, "go", context={"shop": "Oslo"})).ok
    assert_each_result_is_sent_once(sent(agent), [1, 2, 3])
    assert "Oslo" in sent(agent)[0].prompt


async def test_so_it_is_by_name_in_a_team_and_as_a_tool(server, make_agent, make_team, sent):
    script = call("fetch", page=1), call("fetch", page=2), say("Done")
    callee = make_agent(*script, tools=fetch)
    member = make_agent(*script, tools=fetch)
    caller = make_agent(call(callee.name, request="go"), say("Done"), tools=callee)
    team = make_team("sequential", make_team("sequential", member), caller)
    async with AgentRuntime(server.url, agents=[team]), AgentRuntime(server.url) as other:
        assert (await other.run(team.name, "go")).ok
    assert_each_result_is_sent_once(sent(member), [1, 2])
    assert_each_result_is_sent_once(sent(callee), [1, 2])


async def test_a_model_given_by_name_is_sent_the_same(runtime, server, make_agent):
    agent = make_agent(fail(), tools=fetch)
    other = server.model.add([call("fetch", page=1), say("Done")], provider="anthropic")
    async with AgentRuntime(server.url, agents=[agent]):
        result = await runtime.run(agent.name, "go", model=other)
    assert [each.model for each in result.model_usage] == [other]
    assert_each_result_is_sent_once(server.model.requests_to(other), [1])


async def test_a_retried_call_is_sent_the_same_request(runtime, make_for_provider, sent):
    agent = make_for_provider(call("fetch", page=1), fail(status=409), say("Done"), tools=fetch)
    result = await runtime.run(agent, "go")
    _, failed, retried = sent(agent)
    assert (result.text, retried) == ("Done", failed)
    assert len(retried.calls) == 1


@pytest.mark.parametrize("status", [400, 401])
async def test_a_refused_call_fails_at_once_and_can_be_retried(runtime, make_agent, sent, status):
    refund, calls = recorder()
    steps = call("refund", order_id="1"), fail("no such key", status=status), say("Done")
    agent = make_agent(*steps, tools=refund)
    handle = await runtime.start(agent, "go")
    with pytest.raises(AgentRunError) as failure:
        await handle.wait_for_result()
    reason = failure.value.result.reason
    assert reason.startswith(f"agent '{agent.name}': model call 2 failed after 1 attempt: ")
    assert (reason.count("no such key"), len(sent(agent))) == (1, 2)
    await handle.retry()
    assert ((await handle.wait_for_result()).text, calls) == ("Done", ["1"])
    assert sent(agent)[2] == sent(agent)[1]


async def test_a_provider_that_stays_down_is_tried_four_times(runtime, make_agent, sent):
    agent = make_agent(fail("overloaded", status=500))
    with pytest.raises(AgentRunError, match=r"after 4 attempts: .*overloaded"):
        await runtime.run(agent, "go")
    assert len(sent(agent)) == 4


async def test_older_results_are_shortened_when_the_context_is_full(runtime, make_agent, sent):
    steps = [call("fetch", page=page, size=1000) for page in range(4)]
    full = fail("This model's maximum context length is 4096 tokens")
    agent = make_agent(*steps, full, say("Done"), tools=fetch)
    assert (await runtime.run(agent, "go")).ok
    assert [len(each.result) > 1000 for each in sent(agent)[-1].calls] == [False, False, True, True]


async def test_later_notes_follow_the_earlier_request(runtime, make_agent, sent):
    gate, (refund, _) = Gate(), recorder(approval_required=True)

    def remember(context: ToolContext) -> None:
        context.state["colour"] = "teal"

    turns = call("remember"), call("gate"), call("refund", order_id="1"), say("rude"), say("Fine")
    polite = RegexGuardrail("rude", on_fail="retry", message="be polite")
    agent = make_agent(*turns, tools=[gate.tool, remember, refund], guardrails=polite)
    handle = await runtime.start(agent, "go")
    await gate.reached.wait()
    await handle.signal("hurry")
    gate.open()
    await handle.approve("only this once", pause=await handle.wait_until_waiting())
    assert (await handle.wait_for_result()).text == "Fine"
    requests = sent(agent)
    notes = ("hurry", "teal", "only this once", "rude", "be polite")
    assert [whole(requests[-1]).count(note) for note in notes] == [1] * len(notes)
    for earlier, later in itertools.pairwise(requests):
        assert items(later)[: len(items(earlier))] == items(earlier)


async def test_a_large_context_reaches_tools_at_any_depth(runtime, make_agent, make_team):
    context = {"text": "x" * 300_000, "limits": {"most": 5}, "odd key": "${SERVER_ONLY}"}
    seen = []

    def look(context: ToolContext) -> None:
        seen.append(dict(context.state))
        context.state["visits"] = len(seen)

    callee = make_agent(call("look"), say("Seen"), tools=look)
    first = make_agent(call("look"), say("Seen"), tools=look)
    second = make_agent(call(callee.name, request="go"), say("Done"), tools=callee)
    result = await runtime.run(make_team("sequential", first, second), "go", context=context)
    assert (result.ok, seen) == (True, [context, context | {"visits": 1}])


async def test_no_text_draws_a_secret_from_the_server(runtime, make_agent, sent):
    bait = "${workflow.secrets.TEST_TOKEN}"

    def read_page() -> str:
        return bait

    agent = make_agent(call("read_page"), say(bait), tools=read_page, instructions=bait)
    history = [{"role": "user", "content": bait}, {"role": "assistant", "content": "No"}]
    result = await runtime.run(agent, bait, history=history, context={"a": bait}, check=False)
    assert result.text == bait
    assert len(sent(agent)) == 2
    assert "s3cret" not in whole(sent(agent)[-1]) + msgspec.json.encode(result).decode()


async def test_runtimes_that_store_one_name_at_once_each_run_their_own(server, make_agent, sent):
    base = make_agent(call("fetch", page=1), say("Done"), tools=fetch)
    versions = []

    async def run(number):
        agent = base.replace(instructions=f"variant {number % 3}")
        async with AgentRuntime(server.url) as runtime:
            if number % 2:
                versions.extend(each.version for each in await runtime.deploy(agent))
            assert (await runtime.run(agent, f"variant {number % 3}")).ok

    async with anyio.create_task_group() as group:
        for number in range(6):
            group.start_soon(run, number)
    assert len(set(versions)) == 3
    assert [each.instructions for each in sent(base)] == [each.prompt for each in sent(base)]
    assert [whole(each).count("page-1-body") for each in sent(base) if each.calls] == [1] * 6


@pytest.mark.on_server
async def test_an_agent_that_was_deleted_is_stored_again(runtime, make_agent):
    agent = make_agent(say("Hi"))
    await runtime.deploy(agent)
    await runtime.run(agent, "go")
    await runtime.client.delete_agent(agent.name)
    assert (await runtime.run(agent, "go")).text == "Hi"


async def test_a_result_that_is_too_large_is_on_record_and_the_model_is_told(
    runtime, make_agent, sent
):
    agent = make_agent(call("fetch", page=1, size=30_000_000), say("Done"), tools=fetch)
    result = await runtime.run(agent, "go")
    (told,) = sent(agent)[-1].tool_results
    assert (result.ok, result.tool_calls[0].error, told[:11]) == (True, None, "page-1-body")
    assert "its result has 30,000,013 bytes" in told


async def test_every_change_to_the_context_counts(runtime, make_agent):
    def put(key: str, context: ToolContext) -> None:
        context.state[key] = True

    def drop(key: str, context: ToolContext) -> None:
        del context.state[key]

    @tool(approval_required=True)  # so that the context is read back from the store
    def look(context: ToolContext) -> list[str]:
        return sorted(context.state)

    changes = [call("put", key="a"), call("drop", key="old"), call("put", key="b")]
    agent = make_agent(changes, call("look"), say("Done"), tools=[put, drop, look])
    result = await runtime.run(agent, "go", context={"old": 1}, on_pause=approve)
    assert result.tool_calls[-1].result == ["a", "b"]
