"""The plan-execute strategy: a planner, a child that carries out its plan, and a fallback."""

from agentkit_client import _codec
from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub.plan_runner import AMBIENT, as_data
from agentkit_client.testing._stub.state import Json
from agentkit_client.testing._stub.steps import Steps, Terminate


async def plan_execute(steps: Steps) -> Json:
    config, prompt = steps.run.config, steps.run.input["prompt"]
    written = steps.run.input.get("static_plan") or {}
    if "steps" not in written:
        written = await steps.member("planner", config["planner"], _briefing(config, prompt)) or ""
    plan = as_data(written)
    steps.note("plan_route", kind="SWITCH")
    if isinstance(plan, dict) and plan.get("steps"):
        plan = {key: value for key, value in plan.items() if key != OURS}
        runner = config | {"name": f"pe_{config['name']}_plan", "strategy": "plan", "plan": plan}
        runner["callbacks"] = []  # they are the team's, and run once
        inputs = {key: steps.run.input.get(key) for key in ("prompt", *AMBIENT)}
        inputs |= steps.shared.for_callee(1) | {"context": steps.shared.state}
        task = await steps.child(steps.reference("plan_exec"), runner, inputs, optional=True)
        if task.status == "COMPLETED":
            result = task.output["result"]
            return {"result": "" if result is None else _codec.to_text(result)}
        role, trouble = "fallback", f"Plan:\n{_codec.to_text(plan)}\n\nExecution errors:\n{{}}"
    else:
        role, trouble = "noplan_fallback", f"Planner output:\n{_codec.to_text(written)}"
    if not config.get("fallback"):
        raise Terminate("FAILED", "The plan gave no result, and there is no fallback agent")
    result = await steps.member(role, config["fallback"], f"{prompt}\n\n{trouble}")
    return {"result": _codec.to_text(result or "")}


def _briefing(config: Json, prompt: str) -> str:
    notes = [each["text"] for each in config.get("plannerContext", ())]
    tools = [f"- `{tool['name']}`: {tool.get('description')}" for tool in config.get("tools", ())]
    return "\n\n".join([prompt, *notes, "Write a plan as JSON, with these tools:", *tools])
