import aiohttp
import pytest

from agentkit_client import Agent, DefinitionError
from agentkit_client.testing import ScriptedModel, call, fail, raw_call, reply, say


async def post(model, path, **body):
    async with aiohttp.request("POST", model.url + path, json={"model": "m", **body}) as got:
        return got.status, await (got.text() if body.get("stream") else got.json())


async def chat(model, *messages):
    _, body = await post(model, "/chat/completions", messages=messages)
    return body["choices"][0]["message"]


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
        ([], 404, "no script"),
    ],
)
async def test_a_failure_names_its_cause(script, status, cause):
    async with ScriptedModel(script) as model:
        answered, body = await post(model, "/responses")
    assert (answered, cause in body["error"]["message"]) == (status, True)


def test_bare_text_is_not_a_step():
    with pytest.raises(DefinitionError, match=r"say\(\)"):
        ScriptedModel(["hello"])


def user(text):
    return {"role": "user", "content": text}


async def take_turn(model, messages):
    """Add the model's reply, and a result for its call. Gives the call's name, or the answer."""
    message = await chat(model, *messages)
    messages.append(message)
    if "tool_calls" not in message:
        return message["content"]
    messages.append(result_of(message))
    return message["tool_calls"][0]["function"]["name"]


async def test_conversations_keep_their_places_when_every_call_has_one_id():
    script = [raw_call("first", id="call_0"), raw_call("second", id="call_0"), say("done")]
    one, other = [user("go")], [user("go")]
    async with ScriptedModel(script) as model:
        played = [await take_turn(model, each) for each in (one, one, other, one, other, other)]
    assert played == ["first", "second", "first", "done", "second", "done"]


async def test_a_retry_moves_on_when_the_script_chose_the_id():
    messages = [user("go")]
    async with ScriptedModel([raw_call("first", id="call_0"), fail(), say("done")]) as model:
        await take_turn(model, messages)
        status, _ = await post(model, "/chat/completions", messages=messages)
        assert (status, await take_turn(model, messages)) == (400, "done")


async def test_earlier_turns_are_told_from_this_run():
    messages, played = [], []
    async with ScriptedModel([reply("Looking.", call("look", at=1)), say("done")]) as model:
        for prompt in ("one", "two"):
            messages.append(user(prompt))
            played.append(await take_turn(model, messages))
            messages.append(user("A note for the model"))
            played.append(await take_turn(model, messages))
    assert played == ["look", "done"] * 2
    assert [each.prompt for each in model.requests] == ["one", "one", "two", "two"]
    assert [each.tool_results for each in model.requests] == [[], ["42"], [], ["42"]]
    shown = [(each.name, each.arguments, each.result) for each in model.requests[-1].calls]
    assert shown == [("look", {"at": 1}, "42")] * 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/responses", "/chat/completions", "/messages"])
async def test_hanging_up(path, stream):
    waited = []

    async def pace(number):
        waited.append(number)

    async with ScriptedModel([reply("one two three", pace=pace, hang_up_after=2)]) as model:
        with pytest.raises(aiohttp.ClientError):
            await post(model, path, stream=stream)
    assert waited == [0, 1]


@pytest.mark.live_only
@pytest.mark.parametrize("provider", ["openai", "anthropic", "grok"])
async def test_conductor_reads_each_format(server, runtime, make_agent, provider):
    async def double(number: int) -> int:
        return number * 2

    def step(request):
        if "42" in request.text:
            return reply("Done.", tokens=(100, 7))
        return reply("Let me see.", call("double", number=21))

    model = server.model.add([step], provider=provider)
    agent = Agent(name=make_agent().name, model=model, instructions="Be brief.", tools=[double])
    result = await runtime.run(agent, "Double 21")
    first, _ = server.model.requests_to(model)
    assert (result.output, result.token_usage.total_tokens) == ("Done.", 122)
    assert (first.prompt, "Be brief." in first.instructions) == ("Double 21", True)
    assert "number" in first.tools["double"]["parameters"]["properties"]
