"""Three translators work at once, and the team's model combines their answers."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

translators = [
    Agent(name=f"{language.lower()}_translator", model=MODEL, instructions=f"Put it in {language}.")
    for language in ("French", "Spanish", "German")
]
team = Agent(
    name="multi_translator",
    model=MODEL,
    agents=translators,
    strategy=Strategy.PARALLEL,
    synthesize=True,
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        result = await runtime.run(team, "Good morning")
    for name, answer in result.sub_results.items():
        print(f"{name}: {answer}")
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
