"""Replies that the server would change, or take for better than they are."""

import pytest

from agentkit_client import ModelUsage, TokenUsage, tool
from agentkit_client.testing import call, raw_call, reply, say
from tests.support.tools import recorder

LOOKS_LIKE_JSON = ["[1] is the first citation [2]", '{"a": 1}\n{"a": 2}', '{\n  "b": 1.50\n}\n']


async def test_text_that_looks_like_json_arrives_whole_or_not_at_all(
    runtime, make_agent, make_team, sent
):
    saved = []

    def save(text: str, notes: list[str] | None = None) -> None:
        saved.append((text, notes))

    first = [call("save", text=text) for text in LOOKS_LIKE_JSON]
    first.append(call("save", text="a", notes=["[1] [2]"]))
    again = [call("save", text=f"TEXT:{text}", notes=[f"TEXT:{text}"]) for text in LOOKS_LIKE_JSON]
    agent = make_agent(first, again, say("Saved"), tools=save)
    result = await runtime.run(make_team("sequential", agent), "go")
    assert sorted(saved) == sorted((text, [text]) for text in LOOKS_LIKE_JSON)
    assert [each.error is None for each in result.tool_calls] == [False] * 4 + [True] * 3
    assert all("TEXT:" in told for told in sent(agent)[1].tool_results)
    assert "notes.0" in sent(agent)[1].tool_results[-1]


async def test_a_call_that_is_refused_asks_for_no_approval(runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="[1] [2]"), say("Sorry"), tools=refund)
    assert ((await runtime.run(agent, "go")).text, calls) == ("Sorry", [])


async def test_a_call_in_a_reply_that_was_cut_never_runs(runtime, make_for_provider, sent):
    deleted = []

    @tool
    def delete(folder: str = "ALL") -> None:
        deleted.append(folder)

    cut = reply(raw_call("delete", '{"folder": "tm'), finish="length", tokens=(10, 50))
    agent = make_for_provider(cut, say("Sorry"), tools=delete, max_tokens=50)
    result = await runtime.run(agent, "go")
    assert (deleted, "token limit" in result.tool_calls[0].error) == ([], True)
    assert "token limit" in sent(agent)[-1].tool_results[0]


@pytest.mark.parametrize(
    ("bad", "finish_reason", "cause"),
    [
        (reply(finish="failed"), "ERROR", "reply had failed"),
        (reply("I will not", finish="refusal"), "EMPTY", "refusal"),
        (reply("Half", tokens=(10, 50)), "MAX_TOKENS", "token limit"),
    ],
)
@pytest.mark.parametrize("depth", ["alone", "member"])
async def test_a_bad_reply_is_not_ok(
    runtime, make_agent, make_team, depth, bad, finish_reason, cause
):
    agent = broken = make_agent(bad, max_tokens=50)
    if depth == "member":
        agent = make_team("sequential", make_team("sequential", broken), make_agent(say("Fine")))
    result = await runtime.run(agent, "go")
    assert (result.ok, result.finish_reason) == (False, finish_reason)
    assert cause in result.reason
    assert broken.name in result.reason


async def test_a_finish_reason_that_is_new_to_us_is_not_ok(runtime, server, make_agent):
    model = server.model.add([reply("Some", finish="SAFETY")], provider="grok")
    result = await runtime.run(make_agent().replace(model=model), "go")
    assert (result.ok, result.finish_reason) == (False, "SAFETY")


async def test_repeated_call_ids_keep_each_result_beside_its_call(runtime, make_for_provider, sent):
    refund, calls = recorder()
    one, two, three = (raw_call("refund", f'{{"order_id": "{n}"}}', id="call_0") for n in "123")
    agent = make_for_provider([one, two], three, say("Done"), tools=refund)
    result = await runtime.run(agent, "go")
    shown = sent(agent)[-1].calls
    assert [(each.arguments, each.result) for each in shown] == [
        ({"order_id": n}, f'{{"result":"done {n}"}}') for n in "123"
    ]
    assert (len({each.id for each in shown}), sorted(calls)) == (3, ["1", "2", "3"])
    assert [each.result for each in result.tool_calls] == ["done 1", "done 2", "done 3"]


async def test_arguments_keep_their_digits_and_their_tools_name(runtime, make_agent, sent):
    def send(number: int, request: dict[str, str]) -> list:
        return [number, request]

    arguments = {"number": 2**60 + 1, "request": {"method": "GET"}}
    agent = make_agent(call("send", **arguments), say("Sent"), tools=send)
    result = await runtime.run(agent, "go")
    assert [each.result for each in result.tool_calls] == [list(arguments.values())]
    await runtime.run(agent, "again", history=result.messages)
    _, after_the_call, next_run, _ = sent(agent)
    assert [each.name for each in after_the_call.calls + next_run.calls] == ["send", "send"]


async def test_usage_is_split_by_agent_and_model(runtime, server, make_agent, make_team):
    refund, _ = recorder()
    first = make_agent(call("refund", order_id="1"), say("Done"), tools=refund)
    model = server.model.add([reply("Fine", tokens=(7, 3))], provider="anthropic")
    second = make_agent().replace(model=model)
    result = await runtime.run(make_team("sequential", first, second), "go")
    assert result.model_usage == [
        ModelUsage(first.name, first.model, 2, TokenUsage(20, 10, 30)),
        ModelUsage(second.name, model, 1, TokenUsage(7, 3, 10)),
    ]
    assert result.token_usage == TokenUsage(27, 13, 40)


async def test_a_caller_learns_of_its_callees_rejection(runtime, make_agent, sent):
    refund, _ = recorder(approval_required=True)
    callee = make_agent(call("refund", order_id="1"), tools=refund)
    caller = make_agent(call(callee.name, request="go"), say("Sorry"), tools=callee)
    await runtime.run(caller, "go", on_pause=lambda handle, _: handle.reject("Too old"))
    assert "rejected one of its calls. Too old" in sent(caller)[-1].tool_results[0]
