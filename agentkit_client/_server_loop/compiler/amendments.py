"""Amending the workflow that the server compiles from a definition."""

import re
from collections.abc import Iterator

import msgspec

from agentkit_client._server_loop.compiler.callbacks import insert_team_callbacks
from agentkit_client._server_loop.compiler.carry import amendment as carry
from agentkit_client._server_loop.compiler.contents import hide_conversation
from agentkit_client._server_loop.compiler.execution import MODEL_CALL
from agentkit_client._server_loop.compiler.loop.amendment import Turns
from agentkit_client._server_loop.compiler.plans.amendment import amend_plans
from agentkit_client._server_loop.compiler.relaying import checks_answer
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.teams.handoff import pass_settings_to_coordinator
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    ShapeError,
    agent_of,
    each_task,
    expect,
    find,
    ref,
    replace,
)
from agentkit_client.wire import AgentRequest


def amended(workflow: Json, *, is_root: bool = True) -> Json:
    """A changed copy, in which each member is amended too. Raises `ShapeError`."""
    copy: Json = msgspec.json.decode(msgspec.json.encode(workflow))
    try:
        _amend(copy, is_root=is_root)
        hide_conversation(copy, Place(is_root))
    except KeyError as error:
        raise ShapeError(f"expected a key {error}") from error
    return copy


def has_model(workflow: Json) -> bool:
    """Whether an amended workflow holds a conversation, as that of a lone worker does not."""
    members = (
        each["subWorkflowParam"]["workflowDefinition"] for each in carry.members_of(workflow)
    )
    own = any(task["type"] == "DYNAMIC" for task in each_task(workflow["tasks"]))
    return own or any(map(has_model, members))


def callees_of(workflow: Json) -> Iterator[AgentRequest]:
    """The agents that it or its members use as tools, each a workflow of its own on the server."""
    for agent in agents_in(agent_of(workflow)):
        for tool in agent.get("tools") or ():
            settings = tool.get("config") or {}
            if tool.get("toolType") == "agent_tool" and (config := settings.get("agentConfig")):
                expect(settings.get("workflowName") == config.get("name"), "a named agent tool")
                if framework := config.get("_framework") or config.get("framework"):
                    yield AgentRequest(framework=framework, raw_config=config)
                else:
                    yield AgentRequest(agent_config=config)


def workers_in(workflow: Json) -> Iterator[str]:
    """The names of the workers that a workflow of the server's own may need, some of them twice."""
    yield from (task["name"] for task in each_task(workflow["tasks"]) if task["type"] == "SIMPLE")
    for tool in agent_of(workflow).get("tools") or ():
        yield from [tool["name"]] if tool.get("toolType") == "worker" else ()
        yield from (tool.get("config") or {}).get("workerNames") or ()
    for member in carry.members_of(workflow):
        yield from workers_in(member["subWorkflowParam"]["workflowDefinition"])


def agents_in(agent: Json) -> Iterator[Json]:
    """A definition in wire form, and its members at any depth."""
    yield agent
    for member in agent.get("agents") or ():
        yield from agents_in(member)


def _amend(workflow: Json, *, is_root: bool) -> None:
    place = Place(is_root, checks_answer(workflow))
    agent, tasks = agent_of(workflow), workflow["tasks"]
    if not workflow["name"].endswith("_router_wf"):  # a coordinator's holds its team's definition
        insert_team_callbacks(workflow)
        pass_settings_to_coordinator(workflow)
    members = carry.members_of(workflow)
    for member in members:
        _amend(member["subWorkflowParam"]["workflowDefinition"], is_root=False)
    if own_call := _model_call(workflow, "llm"):
        _amend_speaker(workflow, own_call, members, place)
    elif members:
        _amend_team(workflow, place)
    else:
        is_worker = all(task["type"] == "SIMPLE" for task in tasks)
        expect(is_worker, f"a model call or a member in agent {agent.get('name')!r}")
        return
    if not is_root:
        spendings = (f"${{{each['taskReferenceName']}.output.spending}}" for each in members)
        carry.output_spending(workflow, *spendings)
    carry.output_whole_state(workflow, place)


def _model_call(workflow: Json, role: str) -> Json | None:
    """That of a coordinator is in a workflow of its own, whose name ends in `_wf`."""
    name = re.sub(r"_router_wf$", "_router", workflow["name"])
    task = find(workflow["tasks"], f"{name}_{role}")
    return task if task and task["type"] == MODEL_CALL else None


def _amend_speaker(workflow: Json, call: Json, members: list[Json], place: Place) -> None:
    """An agent whose own model takes the turns. It may end by handing over to a member."""
    tasks, name = workflow["tasks"], workflow["name"]
    for role in ("ctx_resolve", "init_state"):
        if stock := find(tasks, f"{name}_{role}"):
            replace(tasks, stock)
    carried = Turns(workflow, call, place).take_over(carry.entry_inputs(workflow, place))
    if members:
        carry.hand_down(members, place, carried)
        tasks.append(carry.rejoin(f"{name}_rejoin", carried, members))
        carried = ref(f"{name}_rejoin")
    workflow["outputParameters"] |= {"carry": carried, "context": carry.CONTEXT}


def _amend_team(workflow: Json, place: Place) -> None:
    carry.carry_through_team(workflow, place)
    if summing_up := _model_call(workflow, "final"):
        entry = {"inherited": carry.CARRIED, "budgets": []}
        workflow["outputParameters"]["carry"] = Turns(workflow, summing_up, place).take_over(entry)
    if agent_of(workflow).get("strategy") == "plan_execute":
        amend_plans(workflow, place)
