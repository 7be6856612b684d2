"""What the customers' routes and the staff's share."""

from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.responses import FileResponse

from agentkit_client import AgentRuntime

from .orders import SHOPS

STATIC = Path(__file__).parent / "static"


async def get_shop(shop: str) -> str:
    if shop not in SHOPS:
        raise HTTPException(404, f"There is no shop {shop!r}. The shops are {', '.join(SHOPS)}.")
    return shop


async def get_runtime(request: Request) -> AgentRuntime:
    runtime: AgentRuntime = request.state.runtime
    return runtime


Shop = Annotated[str, Depends(get_shop)]
Runtime = Annotated[AgentRuntime, Depends(get_runtime)]


def page(name: str) -> FileResponse:
    policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
    return FileResponse(STATIC / name, headers={"Content-Security-Policy": policy})
