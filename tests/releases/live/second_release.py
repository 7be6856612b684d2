"""Run by release 0.2.0, this stores one of each thing. Today's code imports its agent."""

import asyncio
import sys

import msgspec

import agentkit_client
from agentkit_client import Agent, AgentRuntime, Budget, ToolContext, tool

PAID = []


async def look_up(order_id: str, context: ToolContext) -> str:
    return f"{context.private.get('shop')} sold {order_id}"


@tool(approval_required=lambda amount: amount > 10)
async def pay(amount: int, context: ToolContext) -> str:
    PAID.append((amount, context.approved_by))
    return "paid"


def define(name, model, instructions="Be kind."):
    tools = [
        tool(look_up, name=f"{name}_look_up"),
        tool(pay.function, name=f"{name}_pay", **pay.options),
    ]
    return Agent(name=name, model=model, instructions=instructions, tools=tools)


async def main(url, name, model):
    agent, private = define(name, model), {"shop": "beans"}
    async with AgentRuntime(url) as runtime:
        await runtime.deploy(define(name, model, "Be brief."))
    async with AgentRuntime(url, agents=[agent]) as runtime:
        ended = await runtime.conversation(name, "ada").run("Look up 7", private=private)
        paused = await runtime.start(name, "Pay 40", budget=Budget(tool_calls=3))
        pause = await paused.wait_until_waiting()
        await runtime.schedule(name, "Hello", cron="0 9 * * MON", name=name, private=private)
    async with AgentRuntime(url) as runtime:  # which serves no tool
        running = await runtime.start(name, "Look up 8", private=private)
    stored = hasattr(agentkit_client, "File"), ended.messages, pause, running.execution_id
    sys.stdout.buffer.write(msgspec.json.encode(stored))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
