"""The skill in the folder beside this file.

Usage: python skill_folder.py [provider/model]
"""

import asyncio
import sys
from pathlib import Path

from agentkit_client import AgentRuntime
from agentkit_client.frameworks import load_skill


async def main(model: str = "openai/gpt-4o") -> None:
    skill = load_skill(Path(__file__).parent / "word-count", model=model)
    async with AgentRuntime() as runtime:
        result = await runtime.run(skill, "How long is 'to be or not to be'?")
    for call in result.tool_calls:
        print(call.name, "gave", call.result)
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
