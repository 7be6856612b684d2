"""An agent whose own library calls the model."""

from functools import partial

from agentkit_client import _codec
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import Named
from agentkit_client._run import user_code
from agentkit_client._run.history import in_prompt
from agentkit_client._run.supervisor import describe


async def own_loop(scope: Scope, name: Named) -> e.Outcome:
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
