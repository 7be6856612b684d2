"""The service. It keeps nothing about a run: Conductor has it all, under the run's id."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated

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
    DefinitionError,
    NotWaitingError,
)

from .support import support

STATIC = Path(__file__).parent / "static"
HTTP_STATUS = {AgentNotFoundError: 404, NotWaitingError: 409, DefinitionError: 422}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, AgentRuntime]]:
    # `agents` serves the tools of all their runs, even those that began before a restart.
    async with AgentRuntime(agents=[support]) as runtime:
        yield {"runtime": runtime}


app = FastAPI(title="Support desk", lifespan=lifespan)
app.mount("/static", StaticFiles(directory=STATIC))


class NewRun(BaseModel):
    prompt: str


class Answer(BaseModel):
    pause_id: str
    approved: StrictBool
    note: str = ""


async def get_runtime(request: Request) -> AgentRuntime:
    runtime: AgentRuntime = request.state.runtime
    return runtime


Runtime = Annotated[AgentRuntime, Depends(get_runtime)]


async def get_run(run_id: str, runtime: Runtime) -> AgentHandle:
    """The place to check, too, that the caller may see this run."""
    if (await runtime.client.get_execution(run_id)).agent_name != support.name:
        raise HTTPException(404, f"{run_id} is not a run of this service")
    return await runtime.attach(run_id)


Run = Annotated[AgentHandle, Depends(get_run)]


@app.get("/", include_in_schema=False)
async def page() -> FileResponse:
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": policy})


@app.post("/runs", status_code=201)
async def start_run(new: NewRun, runtime: Runtime) -> dict[str, str]:
    handle = await runtime.start(support.name, new.prompt)
    return {"run_id": handle.execution_id}


@app.get("/runs/{run_id}")
async def run_status(run: Run) -> Response:
    return Response(msgspec.json.encode(await run.status()), media_type="application/json")


@app.get("/runs/{run_id}/events")
async def run_events(run: Run) -> EventSourceResponse:
    """The run from its beginning, then live: a browser that comes back needs no bookmark."""

    async def relay() -> AsyncIterator[str]:
        async with aclosing(run.stream(check=False)) as events:
            async for event in events:
                yield msgspec.json.encode(event).decode()

    return EventSourceResponse(relay())


@app.post("/runs/{run_id}/answers", status_code=204)
async def answer_pause(answer: Answer, run: Run) -> None:
    """Naming the pause means that a second click, or a stale tab, cannot answer the next one."""
    decide = run.approve if answer.approved else run.reject
    await decide(answer.note.strip() or None, pause=answer.pause_id)


@app.exception_handler(AgentError)
async def explain(request: Request, error: AgentError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, HTTP_STATUS.get(type(error), 502))
