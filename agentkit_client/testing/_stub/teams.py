"""The server's strategies for a team. Each takes a run's steps, and returns its output."""

import random
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from agentkit_client import _codec
from agentkit_client.testing._stub.guardrails import Guardrails
from agentkit_client.testing._stub.loop import DEFAULT_MAX_TURNS, turns_of
from agentkit_client.testing._stub.sharing import java_text
from agentkit_client.testing._stub.state import Json
from agentkit_client.testing._stub.steps import Steps, form, together
from agentkit_client.testing._stub.turns import Chat

_COORDINATOR = "You are a coordinator. Reply with the name of the agent to act next, or with DONE."
_FINAL = "Answer the user from the work of the agents."


async def worker_step(steps: Steps) -> Json:
    """A member that is only a worker."""
    given = steps.run.input
    inputs = {key: given.get(key) for key in ("prompt", "session_id", "media", "cwd")}
    task = await steps.worker(steps.run.config["tools"][0]["name"], "_fw_task", inputs)
    return {"result": task.output.get("result")}


async def guarded(steps: Steps) -> Json:
    """A team with guardrails is a child of a run that applies them. A fix is lost."""
    config, result = steps.run.config, None
    rules = Guardrails(steps, config["guardrails"])
    team = {key: value for key, value in config.items() if key not in ("guardrails", "callbacks")}
    for turn in _turns(steps):
        result = await steps.member("strategy", team, steps.run.input["prompt"])
        if not await rules.check(result, turn):
            break
    return {"result": result}


async def sequential(steps: Steps) -> Json:
    prompt = request = steps.run.input["prompt"]
    for index, member in enumerate(steps.run.config["agents"]):
        result = await steps.member(f"step_{index}_{member['name']}", member, prompt)
        prompt = f"{request}\n\nPrevious agent output:\n{_passed_on(result)}"
        if gate := member.get("gate"):
            task = await steps.worker(gate["taskName"], steps.reference(f"gate_{index}"), {})
            if task.output["result"]["decision"] != "continue":
                break
    return {"result": result}


async def parallel(steps: Steps) -> Json:
    members = {each["name"]: each for each in steps.run.config["agents"]}
    inputs = steps.for_member(steps.run.input["prompt"], share=len(members))
    tasks = await together(
        steps.child(steps.reference(f"parallel_{index}_{name}"), member, inputs)
        for index, (name, member) in enumerate(members.items())
    )
    outputs = {name: task.output for name, task in zip(members, tasks, strict=True)}
    steps.shared.rejoin_parallel(outputs)
    steps.note("aggregate")
    answers = {name: java_text(output.get("result") or "") for name, output in outputs.items()}
    listed = "\n\n".join(f"[{name}]: {text}" for name, text in answers.items() if text)
    return {"result": listed, "subResults": answers}


async def routed(steps: Steps) -> Json:
    """Handoff and router: a model or a worker names each speaker, until it names none."""
    config, talk = steps.run.config, steps.run.input["prompt"]
    instructions = await steps.instructions()
    names = [member["name"] for member in config["agents"]]
    for _ in _turns(steps):
        choice = _one_named(await _route(steps, instructions, talk), names)
        steps.note("route_norm", choice or "DONE")
        if choice is None:
            break
        talk = f"{talk}\n\n[coordinator -> {choice}]"
        talk = await _after_turn(steps, "handoff", names.index(choice), talk)
    steps.turn = 0
    if not config.get("synthesize", True):
        return {"result": talk}
    return await _ask_once(steps, steps.reference("final"), _joined(instructions, _FINAL), talk)


async def coordinator(steps: Steps) -> Json:
    """The child in which a team's model names the next speaker."""
    run = steps.run
    reference = f"{run.name.removesuffix('_wf')}_llm"
    return await _ask_once(steps, reference, run.config["instructions"], run.input["prompt"])


async def discussion(steps: Steps) -> Json:
    """Round robin, random and manual: all turns are taken, unless a worker ends them."""
    config, talk = steps.run.config, steps.run.input["prompt"]
    count = len(config["agents"])
    for turn in _turns(steps):
        if config["strategy"] == "manual":
            index = await _selected(steps, talk)
        else:  # as on the real server, a round robin starts at the second member
            index = random.randrange(count) if config["strategy"] == "random" else turn % count
            steps.note("select", str(index))
        if index < count:
            talk = await _after_turn(steps, "agent", index, talk)
        if not await steps.should_continue(talk, turn):
            break
    return {"result": talk}


STRATEGIES: dict[str, Callable[[Steps], Awaitable[Json]]] = {
    "sequential": sequential,
    "parallel": parallel,
    "handoff": routed,
    "router": routed,
    "round_robin": discussion,
    "random": discussion,
    "manual": discussion,
}


async def _after_turn(steps: Steps, role: str, index: int, talk: str) -> str:
    member = steps.run.config["agents"][index]
    result = await steps.member(f"{role}_{index}_{member['name']}", member, talk)
    return f"{talk}\n\n[{member['name']}]: {_passed_on(result)}"


async def _ask_once(steps: Steps, reference: str, instructions: str, talk: str) -> Json:
    model = steps.run.config["model"]
    chat = Chat(reference=reference, model=model, instructions=instructions, prompt=talk)
    return {"result": (await turns_of(steps, chat).ask()).result}


async def _route(steps: Steps, instructions: str, talk: str) -> str:
    config = steps.run.config
    router = config.get("router") or {"model": config["model"], "instructions": instructions}
    if "taskName" in router:
        inputs = {"prompt": talk, "conversation": talk}
        task = await steps.worker(router["taskName"], steps.reference("router"), inputs)
        return java_text(task.output.get("result"))
    roster = "\n".join(
        f"- {each['name']}: {each.get('description') or each.get('instructions') or ''}"
        for each in config["agents"]
    )
    chooser = {
        "name": f"{config['name']}_router_wf",
        "strategy": "coordinator",
        "model": router["model"],
        "instructions": _joined(router.get("instructions"), _COORDINATOR, roster),
    }
    return java_text(await steps.member("router", chooser, talk))


async def _selected(steps: Steps, talk: str) -> int:
    names = [member["name"] for member in steps.run.config["agents"]]
    asked = form("selected", selected="string")
    asked["response_schema"]["properties"]["selected"]["enum"] = names
    asked["agent_options"] = {name: str(index) for index, name in enumerate(names)}
    pause = await steps.human(steps.reference("pick_agent"), asked | {"conversation": talk})
    worker = f"{steps.run.name}_process_selection"
    task = await steps.worker(worker, steps.in_turn(worker), {"human_output": pause.output})
    return int(task.output["selected"])


def _one_named(answer: str, names: list[str]) -> str | None:
    words = re.findall(r"\w+", answer.lower())
    named = [name for name in names if name.lower() in words]
    return named[0] if len(named) == 1 else None


def _turns(steps: Steps) -> Iterator[int]:
    for turn in range(1, (steps.run.config.get("maxTurns") or DEFAULT_MAX_TURNS) + 1):
        steps.turn = turn
        yield turn
        if steps.shared.is_over:
            return


def _joined(*paragraphs: str | None) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _passed_on(result: Any) -> str:
    """The server's scripts cannot see into a JSON answer."""
    return "" if result is None else "{}" if isinstance(result, dict) else _codec.to_text(result)
