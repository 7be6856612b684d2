"""The providers' own packages read the scripted model, and pydantic-ai's models serve us."""

import anthropic
import openai
import pytest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from agentkit_client.testing import ScriptedModel, call, reply, say
from tests.support.tools import recorder

STEP = reply("Let me see.", call("refund", order_id="1"), thinking="Hm")
ASKED = [{"role": "user", "content": "go"}]


@pytest.fixture
async def served():
    async with ScriptedModel([STEP, say("Done")]) as model:
        yield model


@pytest.fixture
async def claude(served):
    async with anthropic.AsyncAnthropic(base_url=served.url[:-3], api_key="k") as client:
        yield client


async def test_openai_reads_both_formats(served):
    async with openai.AsyncOpenAI(base_url=served.url, api_key="k") as client:
        async with client.responses.stream(model=served.add([STEP]), input="go") as stream:
            response = await stream.get_final_response()
        async with client.chat.completions.stream(model="m", messages=ASKED) as stream:
            message = (await stream.get_final_completion()).choices[0].message
    assert [each.type for each in response.output] == ["reasoning", "message", "function_call"]
    assert response.output_text == message.content == "Let me see."
    assert response.output[2].arguments == message.tool_calls[0].function.arguments


async def test_anthropic_reads_it_and_is_refused_a_lost_signature_or_result(claude):
    async def answer(*messages):
        async with claude.messages.stream(
            model="m", max_tokens=9, messages=[*ASKED, *messages]
        ) as it:
            return (await it.get_final_message()).content

    thinking, text, use = await answer()
    assert (thinking.thinking, text.text, use.input) == ("Hm", "Let me see.", {"order_id": "1"})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id}]}
    with pytest.raises(anthropic.BadRequestError, match="without its thinking"):
        await answer({"role": "assistant", "content": [use]}, result)
    with pytest.raises(anthropic.BadRequestError, match="no result follows"):
        await answer({"role": "assistant", "content": [thinking, use]}, *ASKED)


@pytest.mark.file_only
async def test_a_pydantic_ai_model_serves(run, served, claude):
    model = AnthropicModel("claude-sonnet-5", provider=AnthropicProvider(anthropic_client=claude))
    result = await run(model, tools=recorder()[0])
    assert (result.text, result.tool_calls[0].result) == ("Done", "done 1")
    assert served.requests[-1].calls[0].thinking == "Hm"
