"""One member, picked by an agent or by a function."""

from agentkit_client._definition.choices import members_named
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import AgentSpec


async def router(scope: Scope) -> e.Outcome:
    team, prompt = scope.agent, scope.task.prompt
    names = [member.name for member in team.agents]

    def member_in(answer: object, *, may_retry: bool = True) -> str:
        said = str(getattr(answer, "name", answer))
        if len(named := members_named(said, names)) != 1:
            reason = f"its router answered {said!r}, which does not pick out exactly one of "
            raise RunFailedError(reason + ", ".join(names), may_retry=may_retry)
        return named[0]

    if isinstance(team.router, AgentSpec):
        outcome = await scope.member("router", team.router, prompt)
        chosen = member_in(outcome.text or "", may_retry=False)
    else:
        chosen = await scope.consult(scope.key("route"), str(team.router), prompt, str, member_in)
    return await scope.member("m0", team.member(chosen), prompt)
