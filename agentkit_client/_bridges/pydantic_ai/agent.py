"""Running a pydantic-ai agent in a run's scope."""

import contextlib
import functools
import inspect
import operator
from typing import Any

import msgspec
import pydantic
from pydantic_ai import DeferredToolRequests
from pydantic_ai.messages import ModelRequest

from agentkit_client import _codec
from agentkit_client._bridges.naming import agent_name
from agentkit_client._bridges.pydantic_ai.capability import Durability, TurnRejectedError
from agentkit_client._bridges.pydantic_ai.units import Position, Units, moved_to
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._engine.chat import as_model_messages
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.results import as_data
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.store import LeaseLostError
from agentkit_client._engine.turns import unfinished
from agentkit_client._run import user_code
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import AgentAPIError, DefinitionError
from agentkit_client.models import Reply, Request
from agentkit_client.models._pydantic_ai import messages_of
from agentkit_client.results import member_named


def own_loop(agent: Any) -> OwnLoop:
    if not agent.name:
        raise DefinitionError("a pydantic-ai agent needs a name, which its runs are stored under")
    return OwnLoop(
        name=agent_name(agent.name),
        framework="pydantic_ai",
        stepwise=functools.partial(_perform, agent),
        output_type=_type_of(agent.output_type),
    )


async def _perform(agent: Any, scope: Scope) -> e.Outcome:
    run, units = scope.run, Units(scope, agent.model)
    # A model that a test wrote as a plain function cannot stream.
    streams = getattr(agent.model, "stream_function", True) is not None
    added = [] if Durability.from_agent(agent) else [Durability(streams=streams)]
    try:
        with moved_to(Position(units, scope.path)):
            result = await agent.run(
                scope.task.prompt,
                deps=run.deps,
                message_history=await _history(agent, scope),
                run_id=run.id,
                capabilities=added,
            )
    except TurnRejectedError as rejection:
        return e.Outcome(finish_reason="TOOL_CALLS", reason=rejection.reason)
    except (AgentAPIError, LeaseLostError):  # the store's, and not the agent's
        raise
    except Exception as error:
        user_code.log_failure(f"agent {scope.agent.name!r}", run.id, error)
        raise RunFailedError(units.hide(describe(error))) from None
    if isinstance(output := result.output, DeferredToolRequests):
        raise RunFailedError("it deferred a call to an external tool", may_retry=False)
    reply, kind, is_data = units.last_reply, type(output).__name__, type(output) is not str
    data = _as_data(output, member_named(kind, _type_of(agent.output_type)), reply)
    text = _codec.to_text([data])[1:-1] if is_data else data  # in a list, text gets its quotes
    if reply and reply.finish_reason != "TOOL_CALLS" and (reason := unfinished(scope, reply)):
        outcome = e.Outcome(finish_reason=reply.finish_reason, reason=reason)
    else:
        outcome = e.Outcome(finish_reason="STOP")
    return msgspec.structs.replace(outcome, text=text, is_data=is_data, kind=kind)


def _as_data(output: Any, kind: Any, reply: Reply | None) -> Any:
    """Data that gives this very output. Its dump may not, if a validator would change it again."""
    if kind is None or type(output) is str:
        return _codec.sendable(output)
    forms = [_codec.sendable(output)]
    for text in [*(call.arguments for call in reply.calls), reply.text] if reply else ():
        written = as_data(text)
        forms += [written, written.get("response")] if isinstance(written, dict) else [written]
    for data in forms:
        with contextlib.suppress(msgspec.ValidationError):
            restored = _codec.from_json(data, kind)
            if _fields_of(restored) == _fields_of(output):
                return data
    raise RunFailedError(
        f"its output cannot be stored, as no JSON gives the same {type(output).__name__} again",
        may_retry=False,
    )


def _fields_of(value: Any) -> Any:
    """Without a model's private attributes, which no JSON gives."""
    return (type(value), dict(value)) if isinstance(value, pydantic.BaseModel) else value


async def _history(agent: Any, scope: Scope) -> list[Any] | None:
    """The library adds an agent's system prompt only where there is no history."""
    if not scope.task.history:
        return None
    earlier = list(as_model_messages(scope.task.history, with_calls=True))
    system = await agent.system_prompt_parts(deps=scope.run.deps, prompt=scope.task.prompt)
    return [ModelRequest(system)] * bool(system) + messages_of(Request(messages=earlier), "")


def _type_of(spec: Any) -> Any:
    """`None` if a function makes the output, which is then given as JSON data."""
    if isinstance(spec, list | tuple):
        kinds = [_type_of(each) for each in spec if each is not DeferredToolRequests]
        return functools.reduce(operator.or_, kinds) if all(kinds) else None
    for marker in ("output", "outputs"):  # such as `ToolOutput` and `NativeOutput`
        if not isinstance(spec, type) and hasattr(spec, marker):
            return _type_of(getattr(spec, marker))
    return None if inspect.isroutine(spec) or hasattr(spec, "output_function") else spec
