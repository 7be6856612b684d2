"""Replies as real providers write them, and what each wants back."""

import pytest
from aiohttp import web

from agentkit_client import TokenUsage, ToolContext
from agentkit_client.models import Anthropic, Fallback, OpenAI, OpenAIChat, Retries
from tests.support.tools import recorder

pytestmark = pytest.mark.file_only
ONCE = Retries(attempts=1)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def calling(arguments, name="refund", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


DONE = [delta("stop", content="Done"), "[DONE]"]
ONE, TWO = '{"order_id": "1"}', '{"order_id": "2"}'


@pytest.mark.parametrize(
    ("pieces", "orders"),
    [
        ([calling(ONE[:5], id="a"), calling(ONE[5:], name=None)], ["1"]),
        ([calling(ONE, id="a", index=0), calling(TWO, id="b", index=0)], ["1", "2"]),
        ([calling(ONE, index=0), calling(TWO, index=0)], ["1", "2"]),
        ([calling(ONE, id="a", index=0), calling(ONE, id="a", index=0)], ["1"]),
        ([calling({"order_id": "1"}, id="a", index=0)], ["1"]),
        ([calling("", id="a", index=0), calling(ONE, name=None, index=1)], ["1"]),
    ],
    ids=["no index", "one index", "no ids", "sent twice", "an object", "a stray index"],
)
async def test_calls_are_read_as_they_were_meant(provider, run, pieces, orders):
    refund, calls = recorder()
    served = await provider([*pieces, delta("tool_calls")], DONE)
    result = await run(OpenAIChat("m", base_url=served.url), tools=refund)
    assert (result.text, calls) == ("Done", orders)


@pytest.mark.parametrize(
    "events",
    [
        [
            delta(content=[{"type": "text", "text": "Do"}, {"type": "text", "text": "ne"}]),
            delta("stop"),
        ],
        [delta(content="Done"), "[DONE]"],
        [delta(content="Do"), "", delta("stop", content="ne")],
    ],
    ids=["parts", "no finish reason", "an empty line"],
)
async def test_an_answer_in_an_odd_form_is_read(provider, run, events):
    result = await run(OpenAIChat("m", base_url=(await provider(events)).url))
    assert (result.ok, result.text) == (True, "Done")


async def test_a_stream_that_is_cut_is_no_answer_and_runs_no_call(provider, run):
    refund, calls = recorder()
    served = await provider([delta(content="Paid"), calling(ONE, id="a", index=0)])
    result = await run(OpenAIChat("m", base_url=served.url, retries=ONCE), tools=refund)
    assert (result.status, result.text, calls) == ("FAILED", "", [])
    assert "cut off" in result.reason


async def test_deepseek_and_gemini_get_their_thinking_back(provider, run):
    signature = {"extra_content": {"google": {"thought_signature": "sig"}}}
    thought = [delta(reasoning_content="Hm"), calling(ONE, id="a", index=0, **signature)]
    served = await provider([*thought, delta("tool_calls")], DONE)
    await run(OpenAIChat("m", base_url=served.url), tools=recorder()[0])
    _, reply, _ = served.bodies[1]["messages"]
    assert reply["reasoning_content"] == "Hm"
    assert reply["tool_calls"][0]["extra_content"] == signature["extra_content"]


def claude(*blocks, reason="end_turn", **usage):
    whole = {"type": "message", "content": blocks, "stop_reason": reason, "usage": usage}
    return lambda request: web.json_response(whole)


async def test_anthropic_gets_its_blocks_back_in_order_and_the_results_together(provider, run):
    blocks = [
        {"type": "thinking", "thinking": "Hm", "signature": "sig"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Two."},
        *({"type": "tool_use", "id": n, "name": "refund", "input": {"order_id": n}} for n in "ab"),
    ]
    served = await provider(
        claude(*blocks, reason="tool_use"), claude({"type": "text", "text": "Done"})
    )
    model = Anthropic("claude-sonnet-4-5", base_url=served.url, api_key="k")
    await run(model, tools=recorder()[0], thinking_budget_tokens=2000)
    _, reply, results = served.bodies[1]["messages"]
    assert reply["content"] == blocks
    assert [each["tool_use_id"] for each in results["content"]] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "thinking"), [("claude-sonnet-4-5", "enabled"), ("claude-sonnet-5", "adaptive")]
)
async def test_claude_thinks_in_the_way_of_its_generation(provider, run, name, thinking):
    served = await provider(claude({"type": "text", "text": "Done"}))
    await run(Anthropic(name, base_url=served.url, api_key="k"), reasoning_effort="low")
    assert served.bodies[0]["thinking"]["type"] == thinking
    assert "cache_control" in str(served.bodies[0])


async def test_an_anthropic_reply_with_no_content_is_not_ok(provider, run):
    result = await run(Anthropic("claude", base_url=(await provider(claude())).url, api_key="k"))
    assert (result.ok, result.finish_reason, "gave no text" in result.reason) == (
        False,
        "EMPTY",
        True,
    )


async def test_anthropics_prompt_tokens_include_its_cache(provider, run):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    served = await provider(claude({"type": "text", "text": "Hi"}, output_tokens=5, **usage))
    result = await run(Anthropic("claude-sonnet-4-5", base_url=served.url, api_key="k"))
    assert result.token_usage == TokenUsage(1000, 5, 1005, cached_tokens=900)
    assert float(result.cost) == pytest.approx((10 * 3 + 900 * 0.3 + 90 * 3.75 + 5 * 15) / 1e6)


async def test_openai_gets_its_reasoning_back_and_no_tool_is_strict(provider, run):
    def completed(*output):
        return [
            {"type": "response.completed", "response": {"status": "completed", "output": output}}
        ]

    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
    asked = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": ONE}
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done"}],
    }
    served = await provider(completed(reasoning, asked), completed(said))
    result = await run(OpenAI("gpt-5", base_url=served.url, api_key="k"), tools=recorder()[0])
    first, second = served.bodies
    assert (result.text, first["tools"][0]["strict"]) == ("Done", False)
    assert "reasoning.encrypted_content" in first["include"]
    assert second["input"][1]["encrypted_content"] == "opaque"


async def test_a_call_with_no_arguments_and_no_finish_reason_never_runs(provider, run):
    def purge(folder: str = "ALL") -> None: ...

    served = await provider([calling("", name="purge", id="a"), "[DONE]"])
    result = await run(OpenAIChat("m", base_url=served.url, retries=ONCE), tools=purge)
    assert ("cut off" in result.reason, result.tool_calls) == (True, [])


def down(request):
    return web.json_response({"error": {"message": "Down"}}, status=400)


async def test_one_compatible_server_is_not_sent_anothers_thinking(provider, run):
    thought = delta(reasoning_content="Is it due?")
    first = await provider([thought, calling(ONE, id="a" * 46), delta("tool_calls")], down)
    second = await provider(down, DONE)
    own, other = (OpenAIChat(f"m{n}", base_url=each.url) for n, each in enumerate((first, second)))
    assert (await run(Fallback(other, own, other), tools=recorder()[0])).text == "Done"
    assert not [word for word in ("Is it due?", "a" * 41) if word in str(second.bodies[-1])]


async def test_a_model_that_does_not_reason_is_sent_no_reasoning(provider, run):
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    asked = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": ONE}
    served = await provider(
        [{"type": "response.completed", "response": {"output": [thought, asked]}}], down
    )
    models = (OpenAI(name, base_url=served.url) for name in ("gpt-5", "gpt-4.1"))
    await run(Fallback(*models), tools=recorder()[0])
    assert ["sealed" in str(each) for each in served.bodies] == [False, True, False]


async def test_one_account_is_not_sent_anothers_reasoning(provider, run):
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    asked = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": ONE}
    completed = {"type": "response.completed", "response": {"output": [thought, asked]}}
    east, west = await provider([completed], down), await provider(down)
    models = (OpenAI("gpt-5", provider="azure", base_url=each.url) for each in (east, west))
    await run(Fallback(*models), tools=recorder()[0])
    assert ["sealed" in str(each.bodies[-1]) for each in (east, west)] == [True, False]


async def test_a_cache_of_an_hour_costs_more(provider, run):
    usage = {"cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 60}}
    served = await provider(claude({"type": "text", "text": "Hi"}, **usage))
    result = await run(Anthropic("claude-sonnet-4-5", base_url=served.url, api_key="k"))
    assert float(result.cost) == pytest.approx((30 * 3.75 + 60 * 6) / 1e6)


async def test_mistral_gets_no_users_message_right_after_a_result(provider, run):
    def refund(order_id: str, context: ToolContext) -> None:
        context.state["paid"] = True

    served = await provider([calling(ONE, id="abcdefghi"), delta("tool_calls")], DONE)
    await run(OpenAIChat("m", provider="mistral", base_url=served.url), tools=refund)
    roles = [each["role"] for each in served.bodies[1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]
