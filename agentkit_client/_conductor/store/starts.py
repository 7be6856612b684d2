"""Starting runs, and reading back how one was started."""

import uuid
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.packing import pack, shown, unpack
from agentkit_client._conductor.store.server import Server
from agentkit_client._definition import names
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Definition, NewRun, Queue, RunRecord
from agentkit_client.errors import AgentError
from agentkit_client.wire import AgentRequest

_PROMPT_SHOWN = 1000


class _Given(msgspec.Struct, frozen=True, omit_defaults=True):
    """What we put in a run's input. `token` tells a start that was joined from our own."""

    start: Start
    definition: Definition | None = None
    token: str = ""


async def start(
    server: Server, catalog: Catalog, namespace: Namespace, new: NewRun
) -> tuple[str, bool]:
    """Every start has a key, so that it can be sent again if its reply is lost."""
    name, token, key = namespace.qualify(new.definition.name), uuid.uuid4().hex, _key(new)
    given = pack(_Given(new.start, None if new.version else new.definition, token))
    fields: dict[str, Any] = {
        "prompt": shown(new.start.prompt, _PROMPT_SHOWN),
        "context": {shape.OURS: given},
        "session_id": shown(new.start.session_id or "", _PROMPT_SHOWN),
        "run_id": domain_of(new.queue),
        "idempotency_key": key or token,
        "timeout_seconds": shape.seconds(new.timeout or new.definition.timeout),
    }
    if new.version:
        request = AgentRequest(name=name, version=new.version, **fields)
        started = await server.client.start_agent(request)
    else:
        started = await catalog.start_hidden(shape.run(name, new.definition), **fields)
    run_id = str(started.execution_id)
    if key and _packed(await server.execution(run_id, tasks=False)) != given:
        return run_id, True
    if shape.task_type(name) not in started.required_workers:
        reason = f"another client has replaced version {new.version} of agent {name!r}"
        await server.client.cancel_agent(run_id, reason)
        raise AgentError(f"{reason}: deploy it again")
    await server.decide(run_id)  # or a start with a key would wait for the server's sweeper
    return run_id, False


def as_input(start: Start) -> shape.Json:
    """For a deployed agent's workflow."""
    context = {shape.OURS: pack(_Given(start))}
    return {"prompt": shown(start.prompt, _PROMPT_SHOWN), "media": [], "context": context}


def start_in(run_input: shape.Json) -> Start:
    return _given(run_input).start


def record_of(execution: Execution) -> RunRecord:
    stored, given = execution.workflow_definition, _given(execution.input)
    # A deployed version is never run with a definition that came in another client's input.
    definition = unpack(stored.packed, Definition) if stored.packed else given.definition
    if definition is None:
        raise AgentError(f"run {execution.workflow_id} names no deployed version of its agent")
    return RunRecord(
        id=execution.workflow_id,
        definition=definition,
        start=given.start,
        queue=queue_of(definition.name, execution.domain),
        version=max(stored.version, 0),
        created_at=execution.create_time / 1000,
    )


def domain_of(queue: Queue) -> str | None:
    """The server reads a meaning into commas and colons."""
    return None if queue.label is None else quote(queue.label, safe="")


def queue_of(agent: str, domain: str | None) -> Queue:
    return Queue(agent, unquote(domain) if domain else None)


def _key(new: NewRun) -> str | None:
    if turn := new.start.turn:
        return f"{names.conversation_prefix(turn.conversation_id)}{turn.number}"
    return quote(new.key) if new.key and "\0" in new.key else new.key


def _packed(execution: Execution) -> object:
    return (execution.input.get("context") or {}).get(shape.OURS)


def _given(run_input: shape.Json) -> _Given:
    context = run_input.get("context") or {}
    if shape.OURS in context:
        return unpack(context[shape.OURS], _Given)
    plan = dict(run_input.get("static_plan") or {})
    older = plan.pop("_agentkit", {})  # a schedule of release 0.2.0 keeps these in the plan
    said = [each for each in older.get("history", ()) if "message" in each]
    fields = {
        "history": [{"role": each["role"], "content": each["message"]} for each in said],
        "private": older.get("private"),
        "budget": older.get("budget"),
        "prompt": run_input.get("prompt"),
        "media": run_input.get("media"),
        "context": context,
        "plan": plan,
        "session_id": run_input.get("session_id"),
    }
    return _Given(msgspec.convert({key: value for key, value in fields.items() if value}, Start))
