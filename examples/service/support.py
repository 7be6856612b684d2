"""The agent, and two small shops for its tools to work on."""

import os
from dataclasses import dataclass, field

from agentkit_client import Agent, Budget, ToolContext, tool


@dataclass
class Order:
    item: str
    price: float
    refunds: dict[str, float] = field(default_factory=dict)  # by the id of the call


class Shops:
    """Your database goes here."""

    def __init__(self) -> None:
        self.orders = {
            "beans": {"42": Order("Espresso machine", 249.0), "43": Order("Milk jug", 18.5)},
            "books": {"42": Order("World atlas", 60.0)},
        }

    def find(self, shop: str, order_id: str) -> Order:
        if order := self.orders[shop].get(order_id.strip().removeprefix("#")):
            return order
        raise LookupError(f"there is no order {order_id}")


@tool
async def look_up_order(order_id: str, context: ToolContext[Shops]) -> dict[str, object]:
    """Find what an order holds, what it cost and how much of that was refunded."""
    # The shop comes from the start and not from the model, so no prompt can reach another's.
    order = context.deps.find(context.private["shop"], order_id)
    return {"item": order.item, "price": order.price, "refunded": sum(order.refunds.values())}


@tool(approval_required=lambda amount: amount > 20)
async def refund_order(order_id: str, amount: float, context: ToolContext[Shops]) -> str:
    """Pay back all or part of an order."""
    order = context.deps.find(context.private["shop"], order_id)
    # A call that a crash cut short comes again with the same id, and is no second refund.
    refunds = order.refunds | {context.call_id: amount}
    if amount <= 0 or sum(refunds.values()) > order.price:
        raise ValueError(f"order {order_id} does not allow a refund of {amount}")
    order.refunds = refunds
    return f"Refunded {amount:.2f}"


support: Agent = Agent(
    name="shop_support",
    model=os.environ.get("SUPPORT_MODEL", "openai/gpt-4o"),
    instructions="You help a shop's customers. Look an order up before you refund it.",
    tools=[look_up_order, refund_order],
    budget=Budget(model_calls=10),
)
