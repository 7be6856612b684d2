"""The record as a worker sees it: which run its task belongs to, and what has happened there."""

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import anyio
import msgspec

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.store.server import Server
from agentkit_client._definition import names
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.termination import Progress
from agentkit_client._server_loop.record import answers, plan_values
from agentkit_client._server_loop.record.calls import invocations
from agentkit_client._server_loop.record.execution import HUMAN, Execution
from agentkit_client._server_loop.record.pauses import decisions_of
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.record.result import build_result
from agentkit_client._server_loop.record.rulings import Ruling, rulings_before, rulings_of
from agentkit_client._server_loop.record.settlements import settled_calls
from agentkit_client._server_loop.record.start_data import start_data_in
from agentkit_client._server_loop.workers.job import Job
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError
from agentkit_client.results import AgentResult, Decision, Status, ToolCall
from agentkit_client.wire import AgentConfig, AgentRequest, TaskRecord

_FIRST_LOOK = 0.1
_FIRST_LOOK_AT_LAUNCH = 0.05
_SLOWEST_LOOK = 1.0
_REMEMBERED = 4096


@dataclass
class Link:
    """One execution.

    Attributes:
        launching_task: The parent's task that started it, until that is seen to be on record.
    """

    id: str
    workflow_name: str
    private: dict[str, Any]
    launching_task: str | None = None


Lineage: TypeAlias = tuple[Link, ...]  # from an execution up to its root


class Lineages:
    """Which run each execution belongs to.

    That never changes, so the latest are kept and most tasks cost no request.
    """

    def __init__(self, engine: EngineApi, patience: float) -> None:
        self._engine = engine
        self._patience = patience
        self._known: OrderedDict[str, Lineage] = OrderedDict()

    async def of(self, execution_id: str) -> Lineage:
        if (lineage := self._known.get(execution_id)) is None:
            workflow = await self._engine.workflow(execution_id, tasks=False)
            name, private = workflow.workflow_name or "", start_data_in(workflow.input).private
            lineage = (Link(execution_id, name, private, workflow.parent_workflow_task_id),)
            if workflow.parent_workflow_id:
                lineage += await self.of(workflow.parent_workflow_id)
            self._known[execution_id] = lineage
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return lineage

    async def until_recorded(self, lineage: Lineage) -> None:
        """Hold a child's work back until its ancestors have it on record.

        The server starts a child first, and only then writes that into the parent's task. If the
        child fails in between, the server starts another, which would repeat its tool calls. The
        wait is limited, since the write never comes from a node that died in the launch.
        """
        with anyio.move_on_after(self._patience), contextlib.suppress(AgentError):
            for task_id in filter(None, (link.launching_task for link in lineage)):
                delay = _FIRST_LOOK_AT_LAUNCH
                while (await self._engine.task(task_id)).status == "SCHEDULED":
                    await anyio.sleep(delay)
                    delay = min(delay * 2, _SLOWEST_LOOK)
        for link in lineage:
            link.launching_task = None


class Record:
    """Answers one task's questions, and reads nothing until it is asked.

    It outlasts outages, since a worker's exception would fail its run.
    """

    def __init__(self, server: Server, job: Job, lineage: Lineage, deps: object) -> None:
        self._server = server
        self._job = job
        self._lineage = lineage
        self._deps = deps
        self._id = job.execution_id
        self._call_id = job.call_id
        self._reference = job.call_id.partition(":")[2]
        self._trees: dict[str, Execution] = {}

    async def context(self) -> ToolContext[Any]:
        job = self._job
        return ToolContext(
            execution_id=self._id,
            call_id=self._call_id,
            root_id=self._lineage[-1].id,
            credentials=job.credentials,
            state=copy.deepcopy(job.input.get("_agent_state") or {}),
            deps=self._deps,
            private=copy.deepcopy(self._lineage[-1].private),
            should_stop=job.should_stop,
        )

    async def prompt(self) -> str:
        """What the task's execution was asked."""
        return str((await self._tree(self._id)).input.get("prompt") or "")

    async def progress(self) -> Progress:
        own = await self._tree(self._id)
        spoken = answers.model_turns(own) or [
            answers.turn_of(each) for each in answers.members(own)
        ]
        return Progress(spoken, answers.usage_of(own))

    async def model_turn(self) -> Turn:
        """The last reply of the execution's own model, with the calls that it asked for."""
        own = await self._tree(self._id)
        turn = answers.model_turns(own)[-1]
        # Within the loop, the tasks of one turn share the suffix of their references.
        suffix = f"__{self._reference.rpartition('__')[2]}"
        made = {i.place: i.call for ref, i in invocations(own).items() if ref.endswith(suffix)}
        return replace(turn, tool_calls=[made.get(n, c) for n, c in enumerate(turn.tool_calls)])

    async def own_turn(self, output: dict[str, Any]) -> Turn:
        """The turn of the task's whole execution, if that ended now with `output`."""
        own = await self._tree(self._id)
        return answers.turn_of(msgspec.structs.replace(own, status=Status.COMPLETED, output=output))

    async def last_turn(self) -> Turn | None:
        """The turn of the execution's latest child."""
        return _last_turn_in(await self._tree(self._id))

    async def previous_turn(self) -> Turn | None:
        """The turn of whoever ran just before this execution, in an enclosing team."""
        for ancestor in self._lineage[1:]:
            parent = await self._tree(ancestor.id)
            if (turn := _last_turn_in(parent)) or not parent.is_added:
                return turn
        return None

    async def rulings(self) -> list[Ruling]:
        """All within the task's execution, oldest first."""
        own = await self._tree(self._id)
        ours = (task for each, task in own.steps() if each.is_part_of(own))
        return [ruling for task in ours for ruling in rulings_of(task)]

    async def ruling_on_call(self) -> Ruling | None:
        own = await self._tree(self._id)
        rulings = [each for each in rulings_before(own, self._reference) if each.subject == "call"]
        invocation = invocations(own).get(self._reference)
        return rulings[invocation.place] if rulings and invocation else None

    async def other_calls(self, tool: str) -> int:
        """Those of the run that may come before this one. Another execution may be ahead."""
        root = await self._tree(self._lineage[-1].id)
        unmade = {call.id for each in root.walk() for _, call in settled_calls(each) if call.error}
        ids = [c.id for c in answers.calls_of(root) if c.name == tool and c.id not in unmade]
        from_here_on = ids[ids.index(self._call_id) :] if self._call_id in ids else []
        return len(ids) - sum(each.startswith(self._id) for each in from_here_on)

    async def approval_of_turn(self) -> Mapping[str, Any] | None:
        """The answer that let this turn's calls run. After a rejection, no call follows."""
        wanted = f"_approval_human__{self._reference.rpartition('__')[2]}"
        tasks = reversed((await self._tree(self._id)).tasks)
        pauses = (task for task in tasks if task.reference_task_name.endswith(wanted))
        return next((task.output_data for task in pauses if task.status == "COMPLETED"), None)

    async def approved_calls(self) -> Sequence[ToolCall]:
        """What a person allowed at a plan's last pause."""
        pause = await self._last_pause("tool_calls")
        if pause is None or pause.output_data.get("approved") is not True:
            return []
        asked = plan_values.restored((pause.input_data or {}).get("tool_calls") or [])
        return [ToolCall(call["name"], user_arguments(call["inputParameters"])) for call in asked]

    async def choices(self) -> Sequence[str]:
        """What a person could select at the execution's last pause."""
        pause = await self._last_pause("agent_options")
        indexes = (pause.input_data or {})["agent_options"] if pause else {}
        return sorted(indexes, key=lambda name: int(indexes[name]))

    async def plan_decisions(self) -> Sequence[Decision]:
        """Those within the plan that this execution falls back from, and any other rejection."""
        team = await self._tree(self._lineage[2].id)  # past the pipeline around the fallback
        made = ((child, each) for child in team.children.values() for each in decisions_of(child))
        return [each for child, each in made if child.is_plan or each.verdict == "rejected"]

    async def ask(self, agent: AgentConfig, prompt: str) -> AgentResult[Any]:
        """Run an agent that needs no worker, once however often the task is tried."""
        key = f"{self._call_id}:{names.digest(f'{agent.model} {agent.instructions} {prompt}')}"
        request = AgentRequest(agent_config=agent, prompt=prompt, idempotency_key=key)
        started = await retry.persisting(partial(self._server.client.start_agent, request))
        reader, delay = TreeReader(self._server.client, started.execution_id or ""), _FIRST_LOOK
        while not (run := await retry.persisting(reader.read)).status.ended:
            await anyio.sleep(delay)
            delay = min(delay * 1.5, _SLOWEST_LOOK)
        return build_result(run)

    async def _tree(self, execution_id: str) -> Execution:
        if execution_id not in self._trees:
            reader = TreeReader(self._server.client, execution_id)
            self._trees[execution_id] = await retry.persisting(reader.read)
        return self._trees[execution_id]

    async def _last_pause(self, key: str) -> TaskRecord | None:
        """The last with `key` in its input, which only the whole workflow shows."""
        read = partial(self._server.engine.workflow, self._id, tasks=True)
        workflow = await retry.persisting(read)
        pauses = (task for task in reversed(workflow.tasks) if task.task_type == HUMAN)
        return next((task for task in pauses if key in (task.input_data or {})), None)


def _last_turn_in(team: Execution) -> Turn | None:
    ended = [child for child in team.children.values() if child.status.ended]
    return answers.turn_of(ended[-1]) if ended else None
