"""The workers that say who speaks next, or that nobody does. The loop itself is the server's."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agentkit_client._definition.handoffs import Handoff, OnCondition, Turn
from agentkit_client._definition.helpers.base import Helper, own_prompt
from agentkit_client._definition.record import Record
from agentkit_client._definition.termination import Termination
from agentkit_client._definition.worker import Job

DONE = "DONE"


class Router(Helper, frozen=True):
    """Picks the member that `function` names, or else the agent that ran just before."""

    role = "route"
    members: tuple[str, ...]
    function: Callable[[str], Any] | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if self.function:
            prompt = own_prompt(job.input.get("prompt"))
            choice = await job.call(partial(self.function, prompt))
            answer = str(getattr(choice, "name", choice))
        else:
            answer = turn.text if (turn := await record.previous_turn()) else ""
        named = members_named(answer, self.members)
        if len(named) != 1:
            raise LookupError(
                f"the router of {self.owner!r} answered {answer!r}, which does not pick out "
                f"exactly one of {', '.join(self.members)}"
            )
        return {"result": named[0]}


class SwarmDirector(Helper, frozen=True):
    """A model's own transfer comes first, then the speaker's rules, then the team's.

    Attributes:
        rules: Each with the member whose turns it applies to, or `None` for all.
    """

    role = "swarm"
    members: tuple[str, ...]
    rules: tuple[tuple[str | None, Handoff], ...] = ()
    termination: Termination | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        progress = await record.progress()
        if not progress.turns:
            return {"result": self.members[0]}
        if self.termination is not None and self.termination._is_met(progress):
            return {"result": DONE}
        return {"result": await self._after(progress.turns[-1], job)}

    async def _after(self, turn: Turn, job: Job) -> str:
        if turn.transfer_to in self.members:
            return turn.transfer_to
        for speaker, rule in self.rules:
            if speaker not in (None, turn.agent_name) or rule.target == turn.agent_name:
                continue
            if isinstance(rule, OnCondition):
                fires = await job.call(partial(rule.predicate, turn))
            else:
                fires = rule._fires(turn)
            if fires:
                return rule.target
        return DONE


class HandoffDirector(Helper, frozen=True):
    """Alternates between a coordinator, which has the team's name, and the member that it picks."""

    role = "handoff"
    members: tuple[str, ...]
    termination: Termination

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.last_turn()
        if turn and turn.agent_name == self.owner:
            named = members_named(turn.text, [*self.members, DONE])
            return {"result": named[0] if len(named) == 1 else DONE}
        is_over = turn and self.termination._is_met(await record.progress())
        return {"result": DONE if is_over else self.owner}


class AgentStopper(Helper, frozen=True):
    """Runs after each model turn of one agent. A transfer ends a swarm member's turns too."""

    role = "stop"
    termination: Termination | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        progress = await record.progress()
        answers = [ruling for ruling in await record.rulings() if ruling.subject == "answer"]
        if answers and answers[-1].action == "retry":  # or the refused answer would be final
            return {"should_continue": True}
        is_met = self.termination is not None and self.termination._is_met(progress)
        return {"should_continue": not (is_met or progress.turns[-1].transfer_to)}


class TeamStopper(Helper, frozen=True):
    """Runs after each round of a discussion. A round without a speaker means a person said done."""

    role = "stop"
    termination: Termination | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        progress = await record.progress()
        is_met = self.termination is not None and self.termination._is_met(progress)
        return {"should_continue": not is_met and len(progress.turns) >= job.input["iteration"]}


class Selector(Helper, frozen=True):
    """Turns a person's selection into a member's index. The server dictates its name."""

    @property
    def name(self) -> str:
        return f"{self.owner}_process_selection"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        selected = str((job.input.get("human_output") or {}).get("selected"))
        options = [*await record.choices(), DONE]
        if len(named := members_named(selected, options)) != 1:
            raise LookupError(f"{selected!r} was selected, but is none of {', '.join(options)}")
        return {"selected": str(options.index(named[0]))}


def members_named(answer: str, members: Sequence[str]) -> list[str]:
    """Those that `answer` points to: by a whole name, or else by words that one name alone has."""
    if answer.strip() in members:
        return [answer.strip()]
    said = _words(answer)
    spelled = {name: f" {' '.join(_words(name))} " for name in members}
    whole = [name for name in members if spelled[name] in f" {' '.join(said)} "]
    if whole:  # `math_tutor` also spells `math`
        others = {name: [spelled[each] for each in whole if each != name] for name in whole}
        return [name for name in whole if not any(spelled[name] in each for each in others[name])]
    holders = ([name for name in members if word in _words(name)] for word in said)
    return list(dict.fromkeys(found[0] for found in holders if len(found) == 1))


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
