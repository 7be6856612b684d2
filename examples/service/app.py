"""The service. It keeps nothing about a run or a chat: Conductor has it all."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, StrictBool
from sse_starlette import EventSourceResponse

from agentkit_client import (
    AgentError,
    AgentHandle,
    AgentNotFoundError,
    AgentRuntime,
    Approve,
    DefinitionError,
    Deny,
    NotWaitingError,
)

from .support import Shops, support

STATIC = Path(__file__).parent / "static"
HTTP_STATUS = {AgentNotFoundError: 404, NotWaitingError: 409, DefinitionError: 422}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, AgentRuntime]]:
    # `agents` serves the tools of all their runs, even those that began before a restart.
    async with AgentRuntime(agents=[support], deps=Shops()) as runtime:
        yield {"runtime": runtime}


app = FastAPI(title="Support desk", lifespan=lifespan)
app.mount("/static", StaticFiles(directory=STATIC))


class NewRun(BaseModel):
    prompt: str
    chat_id: str | None = None


class Answer(BaseModel):
    pause_id: str
    approved: StrictBool
    note: str = ""


class Verdict(BaseModel):
    approved: StrictBool
    args: dict[str, Any] | None = None
    note: str = ""


class Verdicts(BaseModel):
    pause_id: str
    by: str = ""
    calls: dict[str, Verdict]


async def get_shop(shop: Literal["beans", "books"] = "beans") -> str:
    """Your login goes here. This example believes the address."""
    return shop


Shop = Annotated[str, Depends(get_shop)]


async def get_runtime(request: Request) -> AgentRuntime:
    runtime: AgentRuntime = request.state.runtime
    return runtime


Runtime = Annotated[AgentRuntime, Depends(get_runtime)]


async def get_run(run_id: str, runtime: Runtime, shop: Shop) -> AgentHandle:
    """A run knows whose it is, so the service needs no table of them."""
    handle = await runtime.attach(run_id)
    if await handle.private() != {"shop": shop}:
        raise HTTPException(404, f"{run_id} is not a run of this shop")
    return handle


Run = Annotated[AgentHandle, Depends(get_run)]


def as_json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def page(name: str) -> FileResponse:
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / name, headers={"Content-Security-Policy": policy})


@app.get("/", include_in_schema=False)
async def chat_page() -> FileResponse:
    return page("chat.html")


@app.get("/inbox", include_in_schema=False)
async def inbox_page() -> FileResponse:
    return page("inbox.html")


@app.post("/runs", status_code=201)
async def start_run(new: NewRun, runtime: Runtime, shop: Shop) -> dict[str, str]:
    if new.chat_id is None:
        handle = await runtime.start(support.name, new.prompt, private={"shop": shop})
    else:
        chat = runtime.conversation(support.name, f"{shop}/{new.chat_id}")
        if await chat.open_turn():  # a new turn would wait for it, perhaps for days
            raise HTTPException(409, "the last message is still being answered")
        handle = await chat.start(new.prompt, private={"shop": shop})
    return {"run_id": handle.execution_id}


@app.get("/chats/{chat_id}")
async def read_chat(chat_id: str, runtime: Runtime, shop: Shop) -> Response:
    chat = runtime.conversation(support.name, f"{shop}/{chat_id}")
    turn = await chat.open_turn()
    return as_json({"messages": await chat.history(), "open_run": turn and turn.execution_id})


@app.get("/pauses")
async def open_pauses(runtime: Runtime, shop: Shop) -> Response:
    async with aclosing(runtime.pauses(agent=support.name)) as pauses:
        owners = [(each, await runtime.attach(each.root_id)) async for each in pauses]
    return as_json([each for each, run in owners if await run.private() == {"shop": shop}])


@app.get("/runs/{run_id}")
async def run_status(run: Run) -> Response:
    return as_json(await run.status())


@app.get("/runs/{run_id}/events")
async def run_events(run: Run) -> EventSourceResponse:
    """The run from its beginning, then live: a browser that comes back needs no bookmark."""

    async def frames() -> AsyncIterator[str]:
        async with aclosing(run.stream(check=False)) as events:
            async for event in events:
                yield msgspec.json.encode(event).decode()

    return EventSourceResponse(frames())


@app.post("/runs/{run_id}/answers", status_code=204)
async def answer_pause(answer: Answer, run: Run) -> None:
    """Naming the pause means that a second click, or a stale tab, cannot answer the next one."""
    decide = run.approve if answer.approved else run.reject
    await decide(answer.note.strip() or None, pause=answer.pause_id)


@app.post("/runs/{run_id}/verdicts", status_code=204)
async def decide_calls(verdicts: Verdicts, run: Run) -> None:
    """Unlike a rejection, a denial lets the model read the note and go on."""
    decided = {
        call_id: Approve(each.note.strip() or None, args=each.args)
        if each.approved
        else Deny(each.note.strip() or None)
        for call_id, each in verdicts.calls.items()
    }
    await run.decide(decided, pause=verdicts.pause_id, by=verdicts.by.strip() or None)


@app.exception_handler(AgentError)
async def explain(request: Request, error: AgentError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, HTTP_STATUS.get(type(error), 502))
