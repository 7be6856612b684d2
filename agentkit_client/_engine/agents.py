"""Running any agent: what is the same for a lone agent and for every team."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio
import msgspec

from agentkit_client import _codec
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._definition.strategy import Strategy
from agentkit_client._engine import guardrails
from agentkit_client._engine.endings import HaltedError, RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.results import request_in
from agentkit_client._engine.scope import Scope, Task
from agentkit_client._engine.spec import GuardrailSpec, Named
from agentkit_client._engine.strategies.discussion import discussion
from agentkit_client._engine.strategies.handoff import handoff
from agentkit_client._engine.strategies.parallel import parallel
from agentkit_client._engine.strategies.plan_execute import plan_execute
from agentkit_client._engine.strategies.router import router
from agentkit_client._engine.strategies.sequential import sequential
from agentkit_client._engine.strategies.swarm import swarm
from agentkit_client._engine.turns import take_turns
from agentkit_client._run import user_code
from agentkit_client._run.history import in_prompt
from agentkit_client._run.supervisor import describe

_STRATEGIES: dict[Strategy, Callable[[Scope], Awaitable[e.Outcome]]] = {
    Strategy.HANDOFF: handoff,
    Strategy.SEQUENTIAL: sequential,
    Strategy.PARALLEL: parallel,
    Strategy.ROUTER: router,
    Strategy.SWARM: swarm,
    Strategy.ROUND_ROBIN: discussion,
    Strategy.RANDOM: discussion,
    Strategy.MANUAL: discussion,
    Strategy.PLAN_EXECUTE: plan_execute,
}


async def perform(scope: Scope) -> e.Outcome:
    """A failure is not put on record, so that a retry takes the agent up where it stopped."""
    journal, agent = scope.run.journal, scope.agent
    if finished := journal.find(scope.path, e.Finished):
        return finished.outcome
    nonce = scope.run.start.nonce
    journal.add(e.Began(scope.key("began"), agent=agent.name, role=scope.role, nonce=nonce))
    try:
        is_timed = agent.timeout and scope.role != "root"  # the store times the root
        outcome = await (_in_time(scope) if is_timed else _answer(scope))
    except HaltedError as halted:
        if halted.halt.path != scope.path:
            raise
        outcome = e.Outcome(finish_reason=halted.halt.finish_reason, reason=halted.halt.reason)
    except RunFailedError as failure:
        if failure.is_attributed:
            raise
        reason = f"agent {agent.name!r}: {failure}"
        raise RunFailedError(reason, may_retry=failure.may_retry, is_attributed=True) from failure
    if scope.role != "root":
        journal.add(e.Finished(scope.path, outcome=outcome))
    return outcome


async def _in_time(scope: Scope) -> e.Outcome:
    run, timeout = scope.run, scope.agent.timeout or 0.0
    key = scope.key(f"deadline{round(run.lease.retried_at * 1000)}")  # a retry begins it anew
    deadline = run.once(key, run.now() + timeout)
    run.alarms.append(deadline)
    try:
        with anyio.move_on_after(deadline - run.now()):
            return await _answer(scope)
    finally:
        run.alarms.remove(deadline)
    raise RunFailedError(f"it timed out after {timeout:g} s")


async def _answer(scope: Scope) -> e.Outcome:
    agent = scope.agent
    if checks := agent.guardrails_at("input"):
        scope.task = await _screened_task(scope, checks)
    await scope.notify(scope.path, "before_agent")
    if agent.own_loop:
        outcome = await _own_loop(scope, agent.own_loop)
    elif not agent.agents and agent.strategy is Strategy.HANDOFF:
        outcome = await take_turns(scope, checks=agent.guardrails_at("output"))
    else:
        outcome = await _STRATEGIES[agent.strategy](scope)
        if outcome.text is not None and (checks := agent.guardrails_at("output")):
            text = await guardrails.passed(scope, scope.key("output"), checks, outcome.text)
            is_data = outcome.is_data and text == outcome.text
            outcome = msgspec.structs.replace(outcome, text=text, is_data=is_data)
    calls = partial(scope.run.ledger.calls_within, scope.path)
    await scope.notify(scope.path, "after_agent", outcome.text or "", calls)
    return outcome


async def _screened_task(scope: Scope, checks: Sequence[GuardrailSpec]) -> Task:
    """Nobody within the agent may be given what its guardrails took out, or have never seen."""
    run, task = scope.run, scope.task
    prompt = await guardrails.passed(scope, scope.key("input"), checks, task.prompt)
    if prompt != task.prompt:
        request = prompt if task.request == task.prompt else request_in(prompt, task.request)
        task = dataclasses.replace(task, prompt=prompt, request=request)
    if scope.role == "member" and task.history and run.start.turn:
        history = await run.services.earlier_turns(run.lease.run, scope.agent.name)
        task = dataclasses.replace(task, history=history)
    return task


async def _own_loop(scope: Scope, name: Named) -> e.Outcome:
    """For an agent whose own library calls the model."""
    run = scope.run
    agent: OwnLoop = await run.code(name, scope.path)
    if agent.stepwise:
        outcome: e.Outcome = await agent.stepwise(scope)
        return outcome
    assert agent.answer is not None
    prompt = in_prompt(scope.task.history, scope.task.prompt)
    await run.before_step()
    await run.journal.flush(fence=True)
    try:
        answer = partial(agent.answer, prompt, run.start.session_id or run.id)
        returned = _codec.to_json(await user_code.call(run, answer))
    except Exception as error:
        user_code.log_failure(f"agent {agent.name!r}", run.id, error)
        raise RunFailedError(describe(error)) from error
    return e.Outcome(text=_codec.to_text(returned), is_data=not isinstance(returned, str))
