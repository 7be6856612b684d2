"""Running the Claude Agent SDK."""

import contextlib
import dataclasses
from functools import partial
from typing import Any

from agentkit_client._bridges.passthrough import Passthrough, as_one_step
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._extras import needs_extra
from agentkit_client.errors import AgentError, UnsupportedError

with needs_extra("claude"):
    from claude_agent_sdk import ResultMessage, query


def own_loop(wrapped: Passthrough) -> OwnLoop:
    """Of `ClaudeAgentOptions`. Their hooks, permission callback and tools run in this process."""
    return as_one_step(wrapped, "claude_agent_sdk", partial(_invoke, wrapped.agent), output=_answer)


async def _invoke(options: Any, given: Any, conversation: str) -> Any:
    if isinstance(given, str) and _could_be_a_command(given):
        options = dataclasses.replace(options, verbatim_prompts=True)
    result = None
    async with contextlib.aclosing(query(prompt=given, options=options)) as messages:
        async for message in messages:
            if isinstance(message, ResultMessage):
                result = message
    if result is None:
        raise AgentError("Claude Code ended without a result")
    if result.is_error:
        raise AgentError(result.result or "; ".join(result.errors or [result.subtype]))
    if result.deferred_tool_use:
        raise UnsupportedError(
            f"a hook deferred the call of {result.deferred_tool_use.name!r}, but this agent "
            "runs as one task, which cannot wait: decide in the hook or in can_use_tool"
        )
    return result


def _answer(returned: Any) -> Any:
    return returned.result if returned.structured_output is None else returned.structured_output


def _could_be_a_command(prompt: str) -> bool:
    """Claude Code runs `/name` and reads the file `@path`, and a prompt may be a stranger's.

    Other prompts are not sent verbatim, since that also withholds the list of skills.
    """
    return "@" in prompt or prompt.lstrip().startswith("/")
