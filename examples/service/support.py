"""The agent and its tools."""

import os
from typing import Annotated

from msgspec import Meta

from agentkit_client import Agent, Budget, ToolContext, tool

from .orders import WITHOUT_APPROVAL, Order, Orders


@tool
def look_up_order(order_id: str, context: ToolContext[Orders]) -> Order:
    """Find what an order holds, what it cost and how much of that was refunded."""
    # The shop comes from the start and not from the model, so no prompt can reach another's.
    return context.deps.find(context.private["shop"], order_id)


@tool(approval_required=lambda amount: amount > WITHOUT_APPROVAL)
def refund_order(
    order_id: str, amount: Annotated[float, Meta(ge=0.01)], context: ToolContext[Orders]
) -> str:
    """Pay back all or part of an order."""
    shop = context.private["shop"]
    context.deps.refund(context.call_id, shop, order_id, amount, context.approved_by)
    return f"Refunded {amount:.2f}"


support: Agent = Agent(
    name="shop_support",
    model=os.environ.get("SUPPORT_MODEL", "openai/gpt-5"),
    instructions="You help a shop's customers. Look an order up before you refund it.",
    tools=[look_up_order, refund_order],
    budget=Budget(model_calls=10),
)
