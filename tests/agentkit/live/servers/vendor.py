"""agentkit-sdk-python's kinds of server, in one process to save two slow imports."""

import asyncio
import json
import socket

import uvicorn
from agentkit.apps import AgentkitAgentServerApp, AgentkitSimpleApp
from demo.agent import root_agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai.types import Part, UserContent
from starlette.responses import Response

runner = Runner(
    agent=root_agent,
    app_name="demo",
    session_service=InMemorySessionService(),
    auto_create_session=True,
)
basic, stream, plain = AgentkitSimpleApp(), AgentkitSimpleApp(), AgentkitSimpleApp()


def events(payload, headers, mode):
    return runner.run_async(
        user_id=headers["user_id"],
        session_id=headers["session_id"],
        new_message=UserContent([Part(text=payload["prompt"])]),
        run_config=RunConfig(streaming_mode=mode),
    )


@basic.entrypoint
async def answer(payload, headers):
    *_, last = [event async for event in events(payload, headers, StreamingMode.NONE)]
    return last.content.parts[0].text


@stream.entrypoint
async def narrate(payload, headers):
    async for event in events(payload, headers, StreamingMode.SSE):
        yield event.model_dump_json(by_alias=True, exclude_none=True)


@basic.ping
@stream.ping
def ping():
    return "pong!"


@plain.entrypoint
def as_told(payload):
    """Replies without ADK, in the form that the prompt asks for."""
    [(form, content)] = json.loads(payload["prompt"]).items()
    if form == "chunks":
        return (chunk for chunk in content)
    return content if form == "value" else Response(*content)


@plain.ping
def report():
    return {"database": "up"}


async def serve(name, app):
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"{name} on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([listener])


async def main():
    server = AgentkitAgentServerApp(root_agent, InMemorySessionService()).app
    apps = {"basic": basic, "stream": stream, "server": server, "plain": plain}
    await asyncio.gather(*(serve(name, app) for name, app in apps.items()))


asyncio.run(main())
