import base64

import msgspec
import pytest

from agentkit_client import AgentRuntime, Callbacks, DefinitionError, Message
from agentkit_client.testing import call, say
from tests.support.tools import recorder

EARLIER = [Message("user", "My name is Ada"), Message("assistant", "Hello, Ada")]
TURNS = [("user", "My name is Ada"), ("assistant", "Hello, Ada")]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))


async def test_earlier_turns_are_messages_with_their_calls(runtime, make_for_provider, sent):
    refund, _ = recorder()
    agent = make_for_provider(
        call("refund", order_id="7"), say("Refunded"), say("Seven"), tools=refund
    )
    first = await runtime.run(agent, "Refund 7", history=EARLIER)
    stored = msgspec.json.decode(msgspec.json.encode(first.messages))
    second = await runtime.run(agent, "Which order?", history=stored)
    *_, before, after = sent(agent)
    said = [*TURNS, ("user", "Refund 7"), ("assistant", "Refunded"), ("user", "Which order?")]
    assert [each for each in after.messages if each[1] != "{}"] == said
    assert after.calls == before.calls
    assert second.messages[: len(first.messages)] == first.messages
    assert msgspec.to_builtins(second.history) == [
        {"role": role, "content": text} for role, text in [*said, ("assistant", "Seven")]
    ]


@pytest.mark.parametrize(
    "called",
    [
        [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [
                    {"id": "a:1", "function": {"name": "refund", "arguments": '{"order_id":"7"}'}}
                ],
            },
            {"role": "tool", "tool_call_id": "a:1", "content": "done"},
        ],
        [
            {
                "type": "function_call",
                "call_id": "c",
                "name": "refund",
                "arguments": '{"order_id":"7"}',
            },
            {"type": "function_call_output", "call_id": "c", "output": "done"},
        ],
    ],
    ids=["chat", "responses"],
)
async def test_openai_style_messages_are_taken(runtime, make_agent, sent, called):
    agent = make_agent(say("Seven"), tools=recorder()[0])
    history = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": [{"type": "text", "text": "Refund 7"}]},
        *called,
        {"role": "assistant", "content": "Refunded"},
    ]
    await runtime.run(agent, "Which order?", history=history)
    (request,) = sent(agent)
    assert (request.instructions, request.messages[0]) == ("Be brief", ("user", "Refund 7"))
    assert [(each.arguments, each.result) for each in request.calls] == [
        ({"order_id": "7"}, "done")
    ]


async def test_members_get_the_turns_and_functions_the_new_prompt(
    server, make_agent, make_team, sent
):
    prompts = []

    def noting(answer):
        return lambda prompt: prompts.append(prompt) or answer

    member = make_agent(
        say("Ada"),
        instructions=noting("Be brief"),
        callbacks=Callbacks(before_agent=lambda context: prompts.append(context.prompt)),
    )
    team = make_team("router", member, router=noting(member.name))
    async with AgentRuntime(server.url, agents=[team]), AgentRuntime(server.url) as other:
        result = await other.run(team.name, "Who am I?", history=EARLIER)
    assert (result.text, sent(member)[0].messages[:2]) == ("Ada", TURNS)
    assert [each.partition("\n")[0] for each in prompts] == ["Who am I?"] * 3


async def test_a_result_without_its_call_is_refused(runtime, make_agent):
    with pytest.raises(DefinitionError, match="no call with that id"):
        await runtime.run(
            make_agent(), "go", history=[{"role": "tool", "tool_call_id": "a", "content": "1"}]
        )


async def test_a_local_image_reaches_the_model(runtime, make_agent, sent, tmp_path):
    (path := tmp_path / "a photo.png").write_bytes(PNG)
    agent = make_agent(say("A cat"))
    await runtime.run(agent, "What is it?", media=[path, PNG])
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert str(sent(agent)[0].body).count(url) == 2


async def test_media_that_cannot_be_sent_say_what_is_needed(runtime, make_agent, tmp_path):
    agent = make_agent(say("A cat"))
    for media, problem in [
        (tmp_path / "missing.png", "cannot be read"),
        (b"\0\1", "is no PNG"),
        ("photo.png", "is no URL"),
        (PNG + bytes(3_000_000), "give a file by its URL"),
    ]:
        with pytest.raises(DefinitionError, match=problem):
            await runtime.run(agent, "go", media=media)
