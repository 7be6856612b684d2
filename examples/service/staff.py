"""The staff's routes: the inbox of approvals. All of them are behind a password."""

import base64
import secrets
from contextlib import aclosing
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, StrictBool

from agentkit_client import AgentHandle, Approve, DecisionEvent, Deny, ToolCall, ToolResultEvent

from .common import Runtime, Shop, page
from .orders import Orders
from .support import support


async def get_name(request: Request) -> str:
    """Your staff's login goes here. This one takes any name, with the one password."""
    try:  # FastAPI's `HTTPBasic` would refuse a name that is not ASCII
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
    except ValueError:
        login = b""
    name, _, password = login.partition(b":")
    if not (secrets.compare_digest(password, request.state.password.encode()) and name.strip()):
        raise HTTPException(401, "Give your name and the password.", {"WWW-Authenticate": "Basic"})
    return name.decode(errors="replace")


async def get_run(run_id: str, runtime: Runtime, shop: Shop) -> AgentHandle:
    """A run knows whose it is, so the service needs no table of them."""
    handle = await runtime.attach(run_id)
    if (await handle.private()).get("shop") != shop:
        raise HTTPException(404, f"{run_id} is not a run of this shop")
    return handle


Name = Annotated[str, Depends(get_name)]
Run = Annotated[AgentHandle, Depends(get_run)]

router = APIRouter(prefix="/staff/{shop}", dependencies=[Depends(get_name)])


class Verdict(BaseModel):
    approved: StrictBool
    args: dict[str, Any] | None = None
    note: str = ""


@router.get("/")
async def inbox_page(shop: Shop) -> Response:
    return page("inbox.html")


@router.get("/cards")
async def cards(runtime: Runtime, shop: Shop, request: Request) -> Response:
    """Each open approval, with the customer's message and the orders that it is about."""
    found = []
    for pause in [each async for each in runtime.pauses(agent=support.name)]:
        private = await (await runtime.attach(pause.root_id)).private()
        if private.get("shop") == shop:
            history = await runtime.conversation(support, private["chat"]).history()
            message = next(each.content for each in reversed(history) if each.role == "user")
            orders = await run_in_threadpool(_orders, request.state.orders, shop, pause.tool_calls)
            found.append({"pause": pause, "message": message, "orders": orders})
    return Response(msgspec.json.encode(found), media_type="application/json")


@router.post("/runs/{run_id}/pauses/{pause_id}", status_code=204)
async def decide(pause_id: str, verdicts: dict[str, Verdict], run: Run, name: Name) -> None:
    """Naming the pause means that a second click, or a stale tab, cannot answer the next one."""
    decided = {
        call_id: Approve(each.note, each.args) if each.approved else Deny(each.note)
        for call_id, each in verdicts.items()
    }
    await run.decide(decided, pause=pause_id, by=name)


@router.get("/runs/{run_id}/calls/{call_id}")
async def outcome(call_id: str, run: Run) -> dict[str, Any]:
    """Waits until the call has ended, since an approved one can still fail."""
    told: dict[str, Any] = {"verdict": "cancelled"}
    async with aclosing(run.stream(check=False)) as events:
        async for event in events:
            match event:
                case DecisionEvent(decision=made) if (
                    made.tool_call and made.tool_call.id == call_id
                ):
                    told = {"verdict": made.verdict, "by": made.by}
                case ToolResultEvent() if event.call_id == call_id:
                    return told | {"result": event.result, "error": event.error}
    return told


def _orders(orders: Orders, shop: str, calls: list[ToolCall]) -> list[str]:
    def describe(call: ToolCall) -> str:
        try:
            order = orders.find(shop, str(call.args["order_id"]))
        except LookupError:
            return "There is no such order."
        return f"{order.item}, bought for {order.price:.2f}, with {order.refunded:.2f} refunded."

    return [describe(each) for each in calls]
