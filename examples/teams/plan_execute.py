"""A fixed plan of three tool calls, each fed by the one before."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Op, Plan, Ref, Step, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")


def get_data(source: str) -> list[int]:
    """Fetch last month's sales."""
    return {"database": [120, 80, 100]}[source]


def analyse_data(rows: list[int]) -> dict[str, int]:
    """Total the sales, and find the best."""
    return {"total": sum(rows), "best": max(rows)}


def summarise(analysis: dict[str, int]) -> str:
    """Put an analysis into words."""
    return f"Sold {analysis['total']}, and {analysis['best']} on the best day."


plan = Plan(
    [
        Step("fetch_data", [Op("get_data", args={"source": "database"})]),
        Step(
            "analyse",
            [Op("analyse_data", args={"rows": Ref("fetch_data")})],
            depends_on=["fetch_data"],
        ),
        Step(
            "summarise",
            [Op("summarise", args={"analysis": Ref("analyse")})],
            depends_on=["analyse"],
        ),
    ]
)
analyst = Agent(
    name="research_pac",
    model=MODEL,
    tools=[get_data, analyse_data, summarise],
    strategy=Strategy.PLAN_EXECUTE,
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        result = await runtime.run(analyst, "How were last month's sales?", plan=plan)
    for call in result.tool_calls:
        print(call.name, call.args)
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
