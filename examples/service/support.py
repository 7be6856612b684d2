"""The agent, and a small shop for its tools to work on."""

import os
from dataclasses import dataclass

from agentkit_client import Agent, ToolContext, tool


@dataclass
class Order:
    item: str
    price: float
    refunded_by: str | None = None


# Your database goes here.
ORDERS = {"42": Order("Espresso machine", 249.0), "43": Order("Milk jug", 18.5)}


@tool
async def look_up_order(order_id: str) -> dict[str, object]:
    """Find what an order holds, what it cost and whether it was refunded."""
    order = _find(order_id)
    return {"item": order.item, "price": order.price, "refunded": order.refunded_by is not None}


@tool(approval_required=True)
async def refund_order(order_id: str, context: ToolContext) -> str:
    """Pay an order back in full."""
    order = _find(order_id)
    # A call that a crash cut short comes again with the same id, and is no second refund.
    if order.refunded_by not in (None, context.call_id):
        raise ValueError(f"order {order_id} was refunded already")
    order.refunded_by = context.call_id
    return f"Refunded {order.price:.2f}"


def _find(order_id: str) -> Order:
    if order := ORDERS.get(order_id.strip().removeprefix("#")):
        return order
    raise LookupError(f"there is no order {order_id}")


support: Agent = Agent(
    name="shop_support",
    model=os.environ.get("SUPPORT_MODEL", "openai/gpt-4o"),
    instructions="You help a shop's customers. Look an order up before you refund it.",
    tools=[look_up_order, refund_order],
)
