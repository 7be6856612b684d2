"""Calling a host as any HTTP client would, and functions for it to serve."""

import asyncio
import json

from agentkit_client import TextEvent

CONFIRMATION = "adk_request_confirmation"


async def echo(invocation):
    earlier = [message.content for message in invocation.history]
    return " | ".join([*earlier, invocation.prompt]) if earlier else invocation.prompt


class Held:
    """An agent that says one piece and then, if the prompt is `hold`, waits for `release`."""

    def __init__(self):
        self.entered = asyncio.Queue()
        self.release = asyncio.Event()
        self.cancelled = asyncio.Event()

    async def __call__(self, invocation):
        yield "first "
        if invocation.prompt == "hold":
            self.entered.put_nowait(invocation)
            try:
                await self.release.wait()
            except asyncio.CancelledError:
                await asyncio.sleep(0)  # an agent's clean-up may await
                self.cancelled.set()
                raise
        yield "second"


def invoke(http, url, prompt="hi", **headers):
    return http.post(f"{url}/invoke", json={"prompt": prompt}, headers=headers)


def run_body(app, *parts, session_id="s", **fields):
    message = {"role": "user", "parts": list(parts)}
    return {"appName": app, "userId": "u", "sessionId": session_id, "newMessage": message, **fields}


def verdict(request_id, **response):
    return {"functionResponse": {"id": request_id, "name": CONFIRMATION, "response": response}}


async def events_of(reply):
    assert (reply.status, reply.content_type) == (200, "text/event-stream")
    lines = (await reply.text()).split("\n")
    return [json.loads(line[5:]) for line in lines if line.startswith("data:")]


async def refusal(reply):
    return reply.status, (await reply.json())["error"]["type"]


def parts_of(events, kind):
    parts = (part for event in events for part in event.get("content", {}).get("parts", ()))
    return [part[kind] for part in parts if kind in part]


def requests_in(events):
    return [call for call in parts_of(events, "functionCall") if call["name"] == CONFIRMATION]


def pieces(events):
    return [event.text for event in events if isinstance(event, TextEvent)]


async def status_at_end(runtime, execution_id):
    return (await (await runtime.attach(execution_id)).wait_for_result(check=False)).status
