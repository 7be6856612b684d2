import aiohttp
import pytest

from agentkit_client import DefinitionError
from agentkit_client.testing import ScriptedModel, call, delegate, fail, say


async def post(model, path, **body):
    async with aiohttp.request("POST", model.url + path, json={"model": "m", **body}) as reply:
        return reply.status, await (reply.text() if body.get("stream") else reply.json())


async def chat(model, *messages):
    _, reply = await post(model, "/chat/completions", messages=messages)
    return reply["choices"][0]["message"]


def result_of(message):
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "42"}


async def test_each_conversation_keeps_its_own_place():
    async with ScriptedModel([call("first"), call("second"), say("done")]) as model:
        ahead, behind = await chat(model), await chat(model)
        ahead = await chat(model, result_of(ahead))
        assert (await chat(model, result_of(ahead)))["content"] == "done"
        behind = await chat(model, result_of(behind))
        assert behind["tool_calls"][0]["function"]["name"] == "second"
    assert model.requests[-1].tool_results == ["42"]


async def test_answers_follow_one_another_and_begin_again():
    async with ScriptedModel([say("a"), say({"b": 1})]) as model:
        assert [(await chat(model))["content"] for _ in range(3)] == ["a", '{"b":1}', "a"]


@pytest.mark.parametrize("path", ["/responses", "/chat/completions"])
async def test_streaming(path):
    async with ScriptedModel([say("two words")]) as model:
        _, text = await post(model, path, stream=True)
    assert text.index('"two"') < text.index('" words"') < text.index("[DONE]")


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ([fail("busy", status=429)], 429, "busy"),
        ([lambda request: 1 / 0], 400, "ZeroDivisionError"),
        ([delegate("member", [])], 400, "StubServer"),
        ([], 404, "no script"),
    ],
)
async def test_a_failure_names_its_cause(script, status, cause):
    async with ScriptedModel(script) as model:
        answered, reply = await post(model, "/responses")
    assert (answered, cause in reply["error"]["message"]) == (status, True)


def test_bare_text_is_not_a_step():
    with pytest.raises(DefinitionError, match=r"say\(\)"):
        ScriptedModel(["hello"])
