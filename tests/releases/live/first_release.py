"""An agent that both release 0.1.0 and today's code can define. As a program, it pauses a run."""

import asyncio
import sys

import msgspec

import agentkit_client as ak

PAID = []


def pay(order_id: str) -> str:
    """Pay an order back.

    Args:
        order_id: As on the receipt.
    """
    PAID.append(order_id)
    return "paid"


def define(name, payer_model, closer_model):
    tool = ak.tool(
        pay, name=f"{name}_pay", approval_required=True, guardrails=ak.RegexGuardrail("x")
    )
    hiding = ak.RegexGuardrail(r"\d+", on_fail="fix")
    payer = ak.Agent(name=f"{name}_payer", model=payer_model, tools=tool, guardrails=hiding)
    closer = ak.Agent(name=f"{name}_closer", model=closer_model)
    rule = ak.OnTextMention("Paid", closer.name)
    return ak.Agent(name=name, strategy="swarm", agents=[payer, closer], handoffs=rule)


async def main(url, *definition):
    team = define(*definition)
    history = [ak.Message("user", "Hello"), ak.Message("assistant", "Hi")]
    async with ak.AgentRuntime(url, agents=[team]) as runtime:
        handle = await runtime.start(team.name, "go", history=history, idempotency_key="first")
        pause = await handle.wait_until_waiting()
    print(msgspec.json.encode([hasattr(ak, "Budget"), pause]).decode())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
