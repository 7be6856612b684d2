"""Has a team pass the start's data and the carry to its members.

The server's teams keep the whole context in a workflow variable, which holds 256 KB, and turn its
values into text at each step. Here the context stays in the input, and the variable holds only
the carry, which `carry.js` describes.
"""

from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    OURS,
    Json,
    each_task,
    expect,
    inline,
    redirect,
    ref,
    replace,
    replace_each,
    script,
    settings_of,
    step,
)

CONTEXT = "${workflow.input.context}"

_VARIABLE = "carry"
CARRIED = f"${{workflow.variables.{_VARIABLE}}}"
_STOCK_VARIABLES = ("context", "_agent_state")
_STATE_MAY_CHANGE = frozenset({"SUB_WORKFLOW", "FORK_JOIN_DYNAMIC"})


def entry_inputs(workflow: Json, place: Place) -> Json:
    """The arguments of `entered`."""
    budgets = [place.given("budget"), settings_of(workflow).get("budget", {})]
    return {"inherited": place.given("carry"), "share": place.given("share"), "budgets": budgets}


def members_of(workflow: Json) -> list[Json]:
    """The tasks that start one. A plan's workflow is made during the run, and is no member."""
    return list(filter(_is_member, each_task(workflow["tasks"])))


def _is_member(task: Json) -> bool:
    is_child = task["type"] == "SUB_WORKFLOW"
    return is_child and isinstance(task["subWorkflowParam"].get("workflowDefinition"), dict)


def carry_through_team(workflow: Json, place: Place) -> None:
    """For a workflow whose own model, if it has one, only chooses members or sums up."""
    tasks, name = workflow["tasks"], workflow["name"]
    entry = inline(
        f"{name}_enter", script("carry/carry.js", "carry/enter.js"), **entry_inputs(workflow, place)
    )
    _remove_stock_context(workflow)
    tasks[:0] = [entry, _remember(entry)]
    alone = {id(member): member for member in members_of(workflow)}
    for fork in [task for task in each_task(tasks) if task["type"] == "FORK_JOIN"]:
        forked = (task for branch in fork["forkTasks"] for task in branch)
        together = [alone.pop(id(task)) for task in forked if id(task) in alone]
        expect(fork in tasks, "a parallel team's fork among its first-level tasks")
        after_join = tasks.index(fork) + 2
        tasks[after_join:after_join] = _rejoining(fork, together)
        hand_down(together, place, CARRIED, share=len(together))
    replace_each(
        tasks, lambda task: [task, *_rejoining(task, [task])] if id(task) in alone else [task]
    )
    hand_down(list(alone.values()), place, CARRIED)
    for loop in (task for task in each_task(tasks) if task["type"] == "DO_WHILE"):
        loop["inputParameters"]["over"] = f"${{workflow.variables.{_VARIABLE}.over}}"
        loop["loopCondition"] = f"if ($.over) {{ false; }} else {{ {loop['loopCondition']} }}"
    _give_plan_its_state(workflow)
    workflow["outputParameters"] |= {"carry": CARRIED, "context": CONTEXT}


def hand_down(members: list[Json], place: Place, carry: str, *, share: int = 1) -> None:
    ours = place.passed_down() | {"history": place.given("history"), "carry": carry, "share": share}
    for member in members:
        member["inputParameters"] |= {"context": CONTEXT, OURS: ours}


def rejoin(reference: str, parent: str, members: list[Json]) -> Json:
    children = [f"${{{member['taskReferenceName']}.output.carry}}" for member in members]
    expression = script("carry/carry.js", "carry/rejoin.js")
    return inline(reference, expression, parent=parent, children=children)


def output_spending(workflow: Json, *counts: str) -> None:
    """A failed agent has no final carry. Its caller takes the highest of these counts instead."""
    workflow["outputParameters"].setdefault("spending", []).extend(counts)


def output_whole_state(workflow: Json, place: Place) -> None:
    """Other clients read a run's final state in its output."""
    output = workflow["outputParameters"]
    if not place.is_root:
        output.pop("context", None)
    elif _STATE_MAY_CHANGE.intersection(task["type"] for task in each_task(workflow["tasks"])):
        state = _whole_state(f"{workflow['name']}_state", output["carry"])
        workflow["tasks"].append(state)
        output["context"] = ref(state["taskReferenceName"])


def _remove_stock_context(workflow: Json) -> None:
    replace_each(workflow["tasks"], _without_stock_context)
    for variable in _STOCK_VARIABLES:
        redirect(workflow, f"${{workflow.variables.{variable}}}", CONTEXT)


def _without_stock_context(task: Json) -> list[Json]:
    inputs = task["inputParameters"]
    if task["type"] == "SET_VARIABLE":
        for variable in _STOCK_VARIABLES:
            inputs.pop(variable, None)
        return [task] if inputs else []
    is_merge = task["type"] == "INLINE" and inputs.keys() & {"ctx", "parent", "parentCtx"}
    return [] if is_merge else [task]


def _rejoining(after: Json, members: list[Json]) -> list[Json]:
    rejoined = rejoin(f"{after['taskReferenceName']}_rejoin", CARRIED, members)
    return [rejoined, _remember(rejoined)]


def _remember(computed: Json) -> Json:
    reference = computed["taskReferenceName"]
    return step("SET_VARIABLE", f"{reference}_set", {_VARIABLE: ref(reference)})


def _give_plan_its_state(workflow: Json) -> None:
    for task in list(each_task(workflow["tasks"])):
        if task["type"] == "SUB_WORKFLOW" and not _is_member(task):
            state = _whole_state(f"{task['taskReferenceName']}_state", CARRIED)
            task["inputParameters"]["context"] = ref(state["taskReferenceName"])
            replace(workflow["tasks"], task, state, task)


def _whole_state(reference: str, carry: str) -> Json:
    return inline(reference, script("carry/state.js"), context=CONTEXT, carry=carry)
