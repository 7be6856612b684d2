"""What the members of a team have said so far, and the team's answer from it."""

from collections.abc import Sequence

from agentkit_client._definition.handoffs import Turn
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import AgentSpec
from agentkit_client._engine.turns import should_stop, take_turns
from agentkit_client.results import is_finished

_SYNTHESIS = (
    "Several agents have worked on the user's request, and their answers follow it. "
    "Combine them into one answer that loses nothing the user needs."
)


def passed_on(outcome: e.Outcome) -> str:
    """A member's answer, for readers who could not otherwise tell that it broke off."""
    if outcome.text and not is_finished(outcome.finish_reason):
        return f"{outcome.text}\n(This answer broke off before its end.)"
    return outcome.text or ""


class Talk:
    """Each member is shown the prompt and all that was said before its turn."""

    def __init__(self, scope: Scope) -> None:
        self.turns: list[Turn] = []
        self.paragraphs: list[str] = []
        self._scope = scope

    @property
    def transcript(self) -> str:
        return "\n\n".join(self.paragraphs)

    @property
    def is_out_of_turns(self) -> bool:
        return len(self.turns) >= self._scope.agent.max_turns

    @property
    def so_far(self) -> str:
        return "\n\n".join(filter(None, [self._scope.task.prompt, self.transcript]))

    async def give_turn(self, member: AgentSpec, peers: Sequence[AgentSpec] = ()) -> e.Outcome:
        step = f"m{len(self.turns)}"
        outcome = await self._scope.member(step, member, self.so_far, peers)
        self.add(step, member, outcome)
        return outcome

    def add(self, step: str, member: AgentSpec, outcome: e.Outcome) -> None:
        turn = Turn(
            agent_name=member.name,
            text=outcome.text or "",
            tool_calls=self._scope.run.ledger.calls_within(self._scope.key(step)),
            transfer_to=outcome.transfer_to,
        )
        self.turns.append(turn)
        self.paragraphs.append(f"[{member.name}]: {passed_on(outcome)}")

    async def is_over(self) -> bool:
        """By the team's limits, after the latest turn."""
        key = self._scope.key(f"after{len(self.turns)}")
        return self.is_out_of_turns or await should_stop(self._scope, key, self.turns)

    async def answer(self, *, synthesize: bool) -> e.Outcome:
        """What the team's model makes of the talk, or else the transcript."""
        if not synthesize:
            return e.Outcome(text=self.transcript)
        duty = _SYNTHESIS if self.turns else ""
        return await take_turns(self._scope, peers=(), prompt=self.so_far, duty=duty)
