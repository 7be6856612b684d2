"""The service. It keeps nothing about a run or a chat in memory: the store has it all."""

import logging
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from agentkit_client import (
    AgentError,
    AgentNotFoundError,
    AgentRuntime,
    DefinitionError,
    NotWaitingError,
)

from . import customers, staff
from .common import STATIC
from .orders import Orders
from .support import support

HTTP_STATUS = {AgentNotFoundError: 404, NotWaitingError: 409, DefinitionError: 422}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    url = os.environ.get("CONDUCTOR_SERVER_URL") or "sqlite:///agents.db"
    orders = Orders("orders.db")
    if not (password := os.environ.get("STAFF_PASSWORD")):
        password = secrets.token_urlsafe(9)
        print(f"The staff's password is {password} until this process ends.", flush=True)
    # `agents` serves all their runs, even those that began before a restart.
    async with AgentRuntime(url, agents=[support], deps=orders) as runtime:
        yield {"runtime": runtime, "orders": orders, "password": password}


app = FastAPI(title="Support desk", lifespan=lifespan)
app.mount("/static", StaticFiles(directory=STATIC))
app.include_router(customers.router)
app.include_router(staff.router)


@app.get("/")
async def home() -> Response:
    return RedirectResponse("/shops/beans/")


@app.exception_handler(HTTPException)
async def refuse(request: Request, error: HTTPException) -> Response:
    return PlainTextResponse(error.detail, error.status_code, error.headers)


@app.exception_handler(AgentError)
async def explain(request: Request, error: AgentError) -> Response:
    if status := HTTP_STATUS.get(type(error)):
        return PlainTextResponse(str(error), status)
    logging.getLogger(__name__).warning("the store failed: %s", error)
    return PlainTextResponse("The store cannot be reached just now.", 502)
