"""The stub's own relay, through which it asks the scripted model as the real server would."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Self

import aiohttp

from agentkit_client import _codec
from agentkit_client.relay import Relay
from agentkit_client.testing._script import Fail, Reply, raw_call
from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub.state import Json

_FINISH = {"completed": None, "incomplete": "length"}


class RelayedModel:
    """Speaks OpenAI Responses for every provider, and calls no relay but the one that it starts."""

    def __init__(self, url: str, session: aiohttp.ClientSession) -> None:
        self.url = url
        self._session = session

    @classmethod
    @contextlib.asynccontextmanager
    async def started(cls, model: ScriptedModel, conductor: str) -> AsyncIterator[Self]:
        unlimited = aiohttp.ClientTimeout()
        async with (
            model,
            Relay(f"openai={model.url}", conductor=conductor, port=0, shutdown_grace=0) as relay,
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), timeout=unlimited
            ) as http,
        ):
            yield cls(relay.url, http)

    def serves(self, asked: Json) -> bool:
        return bool(asked.get("baseUrl", "").startswith(f"{self.url}/"))

    async def play(self, asked: Json) -> Reply | Fail:
        """`asked` is the input of a model call's task."""
        tools = [
            {
                "name": t["name"],
                "description": t.get("description"),
                "parameters": t.get("inputSchema"),
            }
            for t in asked["tools"]
        ]
        items = [item for said in asked["messages"] for item in _items(said)]
        body = {"model": asked["model"], "instructions": asked["instructions"], "input": items}
        url = f"{asked['baseUrl']}/v1/responses"
        async with self._session.post(url, json=body | {"tools": tools}) as response:
            reply = await response.json()
        return _reply(reply) if response.ok else Fail(reply["error"]["message"], response.status)


def _items(said: Json) -> Iterator[Json]:
    for call in said.get("toolCalls", ()):
        if said["role"] == "tool":
            fields = {"type": "function_call_output", "output": _codec.to_text(call["output"])}
        else:
            arguments = _codec.to_text(call["inputParameters"])
            fields = {"type": "function_call", "name": call["name"], "arguments": arguments}
        yield fields | {"call_id": call["taskReferenceName"]}
    if "toolCalls" not in said:
        yield {"role": said["role"], "content": said["message"]}


def _reply(whole: Json) -> Reply:
    items, usage = whole["output"], whole["usage"]
    return Reply(
        text="\n".join(part["text"] for item in items for part in item.get("content", ())),
        calls=[
            raw_call(item["name"], item["arguments"], id=item["call_id"])
            for item in items
            if item["type"] == "function_call"
        ],
        finish=_FINISH.get(whole["status"], whole["status"]),
        tokens=(usage["input_tokens"], usage["output_tokens"]),
    )
