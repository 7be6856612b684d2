"""What agentkit-sdk-python sends for a handler that knows nothing of ADK."""

import json
import math

import pytest

from agentkit_client import AgentAPIError
from tests.agentkit.support import pieces
from tests.support.tools import collect


@pytest.fixture
async def client(urls, connect):
    return await connect(urls["vendor-plain"])


@pytest.mark.parametrize(
    "chunks",
    [
        ["Hello", " big", " world"],
        ["one\ntwo", "\n", "\n\n", "three\n\n  four\n", " ", "", "Note: five "],
        ["\n\ndef f():\n", "    return", " 1", "\n"],
        [" 1", " 2.50", " true", ' "quoted"', " NaN"],
    ],
)
async def test_streamed_text_keeps_its_spaces_and_newlines(client, chunks):
    events = await collect(client.stream(json.dumps({"chunks": chunks})))
    assert "".join(pieces(events)) == events[-1].result.text == "".join(chunks)


@pytest.mark.parametrize("form", ["value", "chunks"])
@pytest.mark.parametrize("value", [{"answer": "42", "error": ""}, {"n": 1, "error": []}])
async def test_an_empty_error_beside_an_answer_is_no_failure(client, form, value):
    result = await client.run(json.dumps({form: value if form == "value" else [value]}))
    assert (result.ok, json.loads(result.text)) == (True, value)


async def test_nan_and_infinity(client):
    result = await client.run(json.dumps({"value": {"score": math.nan, "top": math.inf}}))
    assert result.text == '{"score":NaN,"top":Infinity}'
    assert math.isnan(result.output["score"])


@pytest.mark.parametrize("media_type", ["text/plain", "text/markdown", None])
@pytest.mark.parametrize("text", ["héllo\n", "1.50", "[1] is a citation"])
async def test_a_response_of_plain_text(client, text, media_type):
    result = await client.run(json.dumps({"response": [text, 200, None, media_type]}))
    assert (result.ok, result.text, result.output) == (True, text, text)


async def test_a_response_that_is_neither_text_nor_json(client):
    with pytest.raises(AgentAPIError, match="did not answer like an agent server"):
        await client.run(json.dumps({"response": ["GIF89a", 200, None, "image/gif"]}))


async def test_ping_may_give_an_object(client):
    assert await client.ping() == '{"database":"up"}'
