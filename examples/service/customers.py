"""The customers' routes, which speak AG-UI. Nothing here can answer an approval."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from sse_starlette import EventSourceResponse

from agentkit_client.ui import AgUi

from .common import Runtime, Shop, page
from .support import support

router = APIRouter(prefix="/shops/{shop}")


async def get_chat(chat_id: str, shop: Shop, runtime: Runtime) -> AgUi:
    """Your login goes here. In this example, a chat is open to whoever has its random id."""
    chat = runtime.conversation(support, f"{shop}/{chat_id}")
    return AgUi(chat, private={"shop": shop, "chat": chat.id})


Chat = Annotated[AgUi, Depends(get_chat)]


@router.get("/")
async def chat_page(shop: Shop) -> Response:
    return page("chat.html")


# Unlike a StreamingResponse, this kind ends when the server is told to stop.
@router.get("/chats/{chat_id}")
async def join(chat: Chat) -> Response:
    return EventSourceResponse(*await chat.join())


@router.post("/chats/{chat_id}")
async def post(body: dict[str, Any], chat: Chat) -> Response:
    return EventSourceResponse(*await chat.post(body))
