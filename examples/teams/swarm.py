"""Support answers first, and its rules pass the conversation to billing or to escalation."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, OnTextMention, OnToolResult, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")


def escalate_tool(summary: str) -> str:
    """Open a ticket for a problem that support cannot solve."""
    return f"Ticket opened: {summary}"


support = Agent(
    name="support_agent",
    model=MODEL,
    instructions="Give general support. Say so if it is a billing matter.",
    tools=[escalate_tool],
    handoffs=[
        OnTextMention("billing", "billing_agent"),
        OnTextMention("refund", "billing_agent"),
        OnToolResult("escalate_tool", "escalation_agent"),
    ],
)
billing = Agent(name="billing_agent", model=MODEL, instructions="Settle questions about invoices.")
escalation = Agent(name="escalation_agent", model=MODEL, instructions="Take over hard cases.")

team = Agent(
    name="support_team", model=MODEL, agents=[support, billing, escalation], strategy=Strategy.SWARM
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        for prompt in ("I was charged twice", "The app deleted my files"):
            result = await runtime.run(team, prompt)
            print(f"{' -> '.join(result.sub_results)}: {result.text}")


if __name__ == "__main__":
    asyncio.run(main())
