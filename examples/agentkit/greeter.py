"""An agent that needs no model. From the repository's root:

AGENTKIT_AGENT_CLASS=examples.agentkit.greeter python -m agentkit_client.agentkit
"""

from collections.abc import AsyncIterator

from agentkit_client.agentkit import Invocation


async def greeter(invocation: Invocation) -> AsyncIterator[str]:
    turn = 1 + sum(message.role == "user" for message in invocation.history)
    yield f"Hello, {invocation.user_id}. "
    yield f"Your message number {turn} was: {invocation.prompt}"


root_agent = greeter
