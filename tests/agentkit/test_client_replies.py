"""Replies that the servers of the live tests do not give: Java's, and older or odd ones."""

import json
import sys

import pytest

from agentkit_client import (
    AgentAPIError,
    AgentConnectionError,
    AgentRunError,
    Status,
    TokenUsage,
    ToolCall,
)
from agentkit_client.testing import faults
from tests.agentkit.support import pieces
from tests.support.canned import json_reply, silence, sse
from tests.support.tools import collect


def frame(*parts, author="bot", **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    event = {"id": "same", "author": author, "content": {"parts": parts}, **fields}
    return b"data: %s\n\n" % json.dumps(event).encode()


def usage(prompt, completion):
    counts = {"promptTokenCount": prompt, "candidatesTokenCount": completion}
    return {"usageMetadata": {**counts, "totalTokenCount": prompt + completion}}


HMM = {"text": "hmm", "thought": True}
HEL, LO = frame("Hel", partial=True), frame("lo", partial=True)
CALL = {"functionCall": {"id": "A", "name": "add", "args": {"n": 2}}}


def response(**value):
    return {"functionResponse": {"id": "A", "name": "add", "response": value}}


@pytest.fixture
def play(canned, connect):
    async def start(*replies, **options):
        url, _ = await canned(*replies)
        return await (await connect(url, **options)).start("hi")

    return start


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([HEL, LO, frame("Hello")], ["Hel", "lo"]),
        ([HEL, LO, frame("Hello", partial=False)], ["Hel", "lo"]),
        ([frame("Hello")], ["Hello"]),
        ([HEL, frame("Hello")], ["Hel", "lo"]),
        ([HEL, LO, frame(finishReason="STOP")], ["Hel", "lo"]),
        ([frame("Hel", author=None), frame("lo", author=None)], ["Hel", "lo"]),
        ([frame("Hello", author=None, partial=True), frame("Hello", author=None)], ["Hello"]),
        ([b"data: Hel\n\n", b"data: lo\n\n"], ["Hel", "lo"]),
        ([b"data: 4\n\n", b'data: {"a": 1}\n\n'], ["4", '{"a": 1}']),
    ],
)
async def test_text_comes_once(play, frames, expected):
    events = await collect((await play(sse(*frames))).stream())
    assert pieces(events) == expected
    assert (events[-1].result.ok, events[-1].result.text) == (True, "".join(expected))


async def test_thoughts_come_once_and_stay_out_of_the_answer(play):
    handle = await play(sse(frame(HMM, partial=True), HEL, LO, frame(HMM, "Hello")))
    *events, done = await collect(handle.stream())
    assert [(event.type, event.text) for event in events] == [
        ("thinking", "hmm"),
        ("text", "Hel"),
        ("text", "lo"),
    ]
    assert done.result.text == "Hello"


async def test_a_java_stream(play):
    first = frame("Hel", partial=True, timestamp=1798212029380, errorCode=None, actions=None)
    frames = [each.replace(b"data: ", b"data:") for each in (first, frame("Hello"))]
    handle = await play(sse(b": connected\n\n", *frames))
    assert pieces(await collect(handle.stream())) == ["Hel", "lo"]


async def test_usage_is_summed_over_whole_events_and_the_answer_is_the_last_message(play):
    frames = [
        frame("Adding", CALL, partial=True, **usage(99, 99)),
        frame("Adding", CALL, finishReason="STOP", **usage(7, 2)),
        frame(response(result=5)),
        frame("Five", finishReason="STOP", **usage(9, 1)),
    ]
    events = await collect((await play(sse(*frames))).stream())
    assert [e.type for e in events] == ["text", "tool_call", "tool_result", "text", "done"]
    result = events[-1].result
    assert (result.text, result.token_usage) == ("Five", TokenUsage(16, 3, 19))
    assert result.tool_calls == [ToolCall("add", {"n": 2}, result=5, id="A")]


async def test_agents_that_speak_at_once_are_kept_apart(play):
    frames = [
        frame(actions={"transferToAgent": "left"}),
        frame("a", author="left", partial=True),
        frame("x", author="right", partial=True),
        frame("ab", author="left"),
        frame("xy", author="right"),
    ]
    handoff, *events = await collect((await play(sse(*frames))).stream())
    assert handoff.target == "left"
    assert pieces(events) == ["a", "x", "b", "y"]
    assert events[-1].result.sub_results == {"left": "ab", "right": "xy"}


@pytest.mark.parametrize(
    ("frames", "finish_reason"),
    [
        ([frame("Hel", errorCode="MAX_TOKENS")], "MAX_TOKENS"),
        ([frame("Hel", finishReason="SAFETY")], "CONTENT_FILTER"),
        ([frame(CALL, finishReason="STOP")], "TOOL_CALLS"),
        ([frame(CALL), frame(response(result=5))], "TOOL_CALLS"),
    ],
)
async def test_a_run_that_was_cut_short_is_not_ok(play, frames, finish_reason):
    result = await (await play(sse(*frames))).wait_for_result()
    assert (result.ok, result.finish_reason) == (False, finish_reason)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (b'data: {"error":"broke","error_type":"KeyError","message":"x"}\n\n', "broke"),
        (b'data: {"error":"","error_type":"KeyError","message":"x"}\n\n', "KeyError"),
        (b'data: {"error": ""}\n\n', "no reason"),
        (b'data: {"error":"ValueError: broke","error_details":{}}\n\n', "ValueError: broke"),
        (b'data: {"error": "bad "x"\nline2"}\n\n', 'bad "x"'),
        (b'event: error\ndata: {"error":{"type":"T","message":"no"}}\n\n', "T: no"),
        (b"event: error\ndata: broke\n\n", "broke"),
        (b'data: {"errorCode":"SAFETY","errorMessage":"blocked"}\n\n', "SAFETY: blocked"),
        (frame({"functionCall": {"name": "adk_request_confirmation"}}), "malformed"),
        (b"", "middle of a message"),
    ],
)
async def test_a_failure_inside_200_keeps_the_partial_text(play, ending, reason):
    handle = await play(sse(HEL, LO, ending))
    with pytest.raises(AgentRunError, match=reason) as raised:
        await handle.wait_for_result()
    assert (raised.value.result.status, raised.value.result.text) == (Status.FAILED, "Hello")
    assert (await handle.wait_for_result(check=False)).history[-1].role == "user"


@pytest.mark.parametrize(
    "reply",
    [
        sse(frame("Hello"), b'data: {"error": {"message": ""}}\n\n'),
        sse(frame("Hello"), b'event: error\ndata: ""\n\n'),
        json_reply({"error": {"message": ""}}),
    ],
    ids=range(3),
)
async def test_an_error_without_a_message_is_a_failure(play, reply):
    result = await (await play(reply)).wait_for_result(check=False)
    assert (result.status, result.reason) == (Status.FAILED, "no reason was given")


async def test_an_error_that_the_agent_gets_over_is_only_an_event(play):
    handle = await play(sse(frame(errorCode="Timeout"), frame("Hello")))
    error, _, done = await collect(handle.stream())
    assert (error.message, done.result.ok) == ("Timeout", True)


@pytest.mark.parametrize("reply", [sse(b": connected\n\n"), json_reply({"error": "broke"})])
async def test_a_reply_without_an_answer_is_a_failure(play, reply):
    assert (await (await play(reply)).wait_for_result(check=False)).status is Status.FAILED


@pytest.mark.parametrize(
    ("value", "text"),
    [("Hello", "Hello"), ({"n": 1, "error": None}, '{"n":1,"error":null}'), (None, ""), (0, "0")],
)
async def test_a_basic_reply_is_any_json_value(play, value, text):
    result = await (await play(json_reply(value))).wait_for_result()
    assert (result.ok, result.text, result.raw_output) == (True, text, value)


async def test_a_reply_that_is_nested_too_deep_ends_its_own_run_only(canned, connect, caplog):
    depths = range(sys.getrecursionlimit() - 60, sys.getrecursionlimit())
    url, _ = await canned(*(sse(b'data: {"error":%s}\n\n' % (b"[" * n + b"]" * n)) for n in depths))
    client = await connect(url)
    assert not any([(await client.run("hi", check=False)).ok for _ in depths])
    assert caplog.text == ""


async def test_a_web_page_is_not_an_answer(play):
    with pytest.raises(AgentAPIError, match="check the URL"):
        await (await play(faults.status(200))).wait_for_result()


async def hang_up(request, handler):
    async def abort(response):
        request.transport.close()

    return await sse(frame("Hello"), then=abort)(request, handler)


@pytest.mark.parametrize(
    "reply", [hang_up, sse(frame("Hello"), b'data: {"cont'), faults.reset()], ids=range(3)
)
async def test_a_cut_reply_is_an_error_and_the_prompt_is_not_sent_again(canned, connect, reply):
    url, seen = await canned(reply)
    handle = await (await connect(url)).start("hi")
    for call in (handle.wait_for_result, handle.status, lambda: collect(handle.stream())):
        with pytest.raises(AgentConnectionError) as raised:
            await call()
        assert raised.value.maybe_applied
    assert len(seen) == 1


async def test_a_silent_reply_is_given_up(play):
    handle = await play(sse(HEL, then=silence), idle_timeout=0.05)
    with pytest.raises(AgentConnectionError, match=r"(?i)time"):
        await handle.wait_for_result()
