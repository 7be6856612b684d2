"""A reply is taken as it was written, and for no better than it is."""

import pytest

from agentkit_client import ModelUsage, TokenUsage, tool
from agentkit_client.testing import call, raw_call, reply, say
from tests.support.tools import recorder

EXACT = [
    "[1] is the first citation [2]",
    '{"a": 1}\n{"a": 2}',
    '{"price": 2.50} is what the file says',
    '```json\n{"b": 1.50}\n```\nAnd a sentence.',
    "TEXT:${workflow.secrets.TEST_TOKEN} and a \0",
]


async def test_text_stays_text_in_prompts_arguments_results_and_answers(runtime, make_agent, sent):
    def echo(text: str) -> str:
        return text

    def model(request):
        results = request.tool_results
        return say(results[0]) if results else call("echo", text=request.prompt)

    agent = make_agent(model, tools=echo, instructions=EXACT[-1])
    results = [each.result async for each in runtime.map(agent, EXACT)]
    assert [(each.ok, each.text) for each in results] == [(True, text) for text in EXACT]
    assert {each.instructions for each in sent(agent)} == {EXACT[-1]}


@pytest.mark.parametrize("arguments", ["folder=tmp", '["tmp"]', '{"folder": "tmp"} and'])
async def test_arguments_that_cannot_be_read_never_run(runtime, make_agent, sent, arguments):
    deleted = []

    def delete(folder: str = "ALL") -> None:
        deleted.append(folder)

    agent = make_agent(raw_call("delete", arguments), say("Sorry"), tools=delete)
    assert ((await runtime.run(agent, "go")).text, deleted) == ("Sorry", [])
    assert "must be one JSON object" in sent(agent)[-1].tool_results[0]


async def test_a_sentence_beside_a_call_is_kept(runtime, make_for_provider, sent):
    steps = reply("Let me look.", call("refund", order_id="1")), say("Done")
    agent = make_for_provider(*steps, tools=recorder()[0])
    result = await runtime.run(agent, "go")
    assert ("assistant", "Let me look.") in sent(agent)[-1].messages
    assert [each.content for each in result.messages] == ["go", "Let me look.", "Done"]


async def test_a_call_in_a_reply_that_was_cut_never_runs(runtime, make_for_provider):
    deleted = []

    @tool
    def delete(folder: str = "ALL") -> None:
        deleted.append(folder)

    cut = reply(raw_call("delete", '{"folder": "tm'), finish="length", tokens=(10, 50))
    agent = make_for_provider(cut, say("Sorry"), tools=delete, max_tokens=50)
    result = await runtime.run(agent, "go")
    assert (deleted, result.ok, "token limit" in result.reason) == ([], False, True)


@pytest.mark.parametrize(
    ("bad", "finish_reason", "cause"),
    [
        (reply(), "EMPTY", "gave no text"),
        (reply("I will not", finish="refusal"), "CONTENT_FILTER", "refused"),
        (reply("Half", finish="length"), "MAX_TOKENS", "token limit"),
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
        ({"order_id": n}, f"done {n}") for n in "123"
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
    assert "gave no answer: Too old" in sent(caller)[-1].tool_results[0]
