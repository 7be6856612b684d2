"""The server's strategies for a team. Each takes a run's steps, and returns its output."""

import random
import re
from collections.abc import Awaitable, Callable
from typing import Any

from agentkit_client import _codec
from agentkit_client.testing._stub.guardrails import Guardrails
from agentkit_client.testing._stub.loop import DEFAULT_MAX_TURNS
from agentkit_client.testing._stub.model import message
from agentkit_client.testing._stub.state import Json
from agentkit_client.testing._stub.steps import Steps, form, together

_COORDINATOR = "You are a coordinator. Reply with the name of the agent to act next, or with DONE."
_FINAL = "Answer the user from the work of the agents."


async def worker_step(steps: Steps) -> Json:
    """A member that is only a worker."""
    given = steps.run.input
    inputs = {key: given.get(key) for key in ("prompt", "session_id", "media", "cwd")}
    task = await steps.worker(steps.run.config["tools"][0]["name"], "_fw_task", inputs)
    return {"result": task.output.get("result"), "context": given.get("context")}


async def guarded(steps: Steps) -> Json:
    """A team with guardrails is a child of a run that applies them. A fix is lost."""
    config = steps.run.config
    rules = Guardrails(steps, config["guardrails"])
    team = {key: value for key, value in config.items() if key != "guardrails"}
    for steps.turn in _turns(config):
        output = await steps.member("strategy", team, steps.run.input["prompt"], {})
        if not await rules.check(output.get("result")):
            break
    return {"result": output.get("result")}


async def sequential(steps: Steps) -> Json:
    prompt = request = steps.run.input["prompt"]
    context = steps.run.input.get("context") or {}
    for index, member in enumerate(steps.run.config["agents"]):
        output = await steps.member(f"step_{index}_{member['name']}", member, prompt, context)
        context = _merged(context, output.get("context"))
        prompt = f"{request}\n\nPrevious agent output:\n{_passed_on(output)}"
    return {"result": output.get("result"), "context": context}


async def parallel(steps: Steps) -> Json:
    prompt, context = steps.run.input["prompt"], steps.run.input.get("context") or {}
    members = {each["name"]: each for each in steps.run.config["agents"]}
    ended = await together(
        steps.member(f"parallel_{index}_{name}", member, prompt, context)
        for index, (name, member) in enumerate(members.items())
    )
    outputs = dict(zip(members, ended, strict=True))
    answers = {name: _java_text(output.get("result") or "") for name, output in outputs.items()}
    steps.note("aggregate")
    return {
        "result": "\n\n".join(f"[{name}]: {text}" for name, text in answers.items() if text),
        "subResults": answers,
        "context": _merged(context) | {k: v.get("context") or {} for k, v in outputs.items()},
    }


async def routed(steps: Steps) -> Json:
    """Handoff and router: a model or a worker names each speaker, until it names none."""
    config, talk = steps.run.config, _Conversation(steps)
    instructions = await steps.instructions()
    names = [member["name"] for member in config["agents"]]
    for steps.turn in _turns(config):
        choice = _one_named(await _route(steps, instructions, talk.text), names)
        steps.note("route_norm", choice or "DONE")
        if choice is None:
            break
        talk.text += f"\n\n[coordinator -> {choice}]"
        await talk.hear("handoff", names.index(choice))
    steps.turn = 0
    if not config.get("synthesize", True):
        return talk.output
    messages = [message("system", _joined(instructions, _FINAL)), message("user", talk.text)]
    final = await steps.model(steps.reference("final"), config["model"], messages)
    return talk.output | {"result": final.output["result"]}


async def coordinator(steps: Steps) -> Json:
    """The child in which a team's model names the next speaker."""
    config = steps.run.config
    talk = steps.run.input["conversation"]
    messages = [message("system", config["instructions"]), message("user", talk)]
    task = await steps.model(f"{config['name'].removesuffix('_wf')}_llm", config["model"], messages)
    return {"result": task.output["result"]}


async def discussion(steps: Steps) -> Json:
    """Round robin, random and manual: all turns are taken, unless a worker ends them."""
    config, talk = steps.run.config, _Conversation(steps)
    count = len(config["agents"])
    for steps.turn in _turns(config):
        if config["strategy"] == "manual":
            index = await _selected(steps, talk.text)
        else:  # as on the real server, a round robin starts at the second member
            index = (
                random.randrange(count) if config["strategy"] == "random" else steps.turn % count
            )
            steps.note("select", str(index))
        if index < count:
            await talk.hear("agent", index)
        if not await steps.should_continue(talk.text):
            break
    return talk.output


STRATEGIES: dict[str, Callable[[Steps], Awaitable[Json]]] = {
    "sequential": sequential,
    "parallel": parallel,
    "handoff": routed,
    "router": routed,
    "round_robin": discussion,
    "random": discussion,
    "manual": discussion,
    "coordinator": coordinator,
}


class _Conversation:
    """What members who take turns have said, and the state that they share."""

    def __init__(self, steps: Steps) -> None:
        self.text: str = steps.run.input["prompt"]
        self._context: Json = steps.run.input.get("context") or {}
        self._steps = steps

    @property
    def output(self) -> Json:
        return {"result": self.text, "context": self._context}

    async def hear(self, role: str, index: int) -> None:
        member = self._steps.run.config["agents"][index]
        role = f"{role}_{index}_{member['name']}"
        output = await self._steps.member(role, member, self.text, self._context)
        self.text += f"\n\n[{member['name']}]: {_passed_on(output)}"
        self._context = _merged(self._context, output.get("context"))


async def _route(steps: Steps, instructions: str, talk: str) -> str:
    config, reference = steps.run.config, steps.reference("router")
    router = config.get("router") or {"model": config["model"], "instructions": instructions}
    if "taskName" in router:
        inputs = {"prompt": talk, "conversation": talk}
        task = await steps.worker(router["taskName"], reference, inputs)
    else:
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
        task = await steps.child(reference, chooser, {"conversation": talk})
    return _java_text(task.output.get("result"))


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


def _turns(config: Json) -> range:
    return range(1, (config.get("maxTurns") or DEFAULT_MAX_TURNS) + 1)


def _joined(*paragraphs: str | None) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _passed_on(output: Json) -> str:
    """The server's scripts cannot see into a JSON answer."""
    result = output.get("result")
    return "" if result is None else "{}" if isinstance(result, dict) else _codec.to_text(result)


def _merged(*contexts: Json | None) -> Json:
    """A team turns each value of its members' state into text."""
    items = (item for context in contexts for item in (context or {}).items())
    return {key: _java_text(value) for key, value in items if value is not None}


def _java_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_java_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_java_text, value)) + "]"
    return _codec.to_text(value)
