"""An agent of each kind, whose models hold no state, and what a run of one comes to."""

from collections import Counter, defaultdict

from agentkit_client import (
    Agent,
    Budget,
    Generate,
    Op,
    Plan,
    Ref,
    RegexGuardrail,
    Step,
    ToolContext,
    tool,
)
from agentkit_client.testing import call, reply, say

KINDS = (
    *("agent", "handoff", "sequential", "parallel", "router", "swarm"),
    *("round_robin", "random", "manual", "plan_execute"),
)
PLAN = Plan(
    [
        Step("look", [Op("look", {"what": "a"}), Op("look", {"what": "b"})], parallel=True),
        Step("pay", [Op("pay", generate=Generate("Pay", context=Ref("look")))], depends_on="look"),
    ]
)


class Scene:
    """Keeps, by run, how often a model was asked and the key of each call that ran."""

    def __init__(self, make_agent, kind):
        self.asked, self.ran = Counter(), defaultdict(list)
        self._make_agent = make_agent
        self._tools = [tool(self.look), tool(self.pay, approval_required=True)]
        self.options = {"plan": PLAN} if kind == "plan_execute" else {}
        self.agent = self._of_kind(kind)

    async def look(self, what: str, context: ToolContext) -> str:
        self.ran[context.root_id].append(context.call_id.partition(":")[2])
        context.state[what] = "seen"
        return f"saw {what}"

    async def pay(self, amount: int, context: ToolContext) -> list:
        self.ran[context.root_id].append(context.call_id.partition(":")[2])
        return [amount, context.approved_by, sorted(context.state)]

    async def answer(self, handle, pause):
        if pause.kind == "selection":
            choice = "DONE" if "]:" in pause.question else self.agent.agents[0].name
            await handle.respond(choice, pause=pause)
        else:
            await handle.approve(pause=pause, by="ada")

    def _agent(self, model, **fields):
        agent = self._make_agent(model, **fields)

        def counted(context):
            self.asked[context.root_id] += 1
            return agent.model

        return agent.replace(model=counted)

    def _worker(self):
        def model(request):
            if not request.calls:
                return reply(
                    "Looking.", call("look", what="a"), call("look", what="b"), thinking="Hm"
                )
            if len(request.calls) == 2:
                return call("pay", amount=5)
            if peers := [name for name in request.tools if "transfer" in name]:
                return call(peers[0], message="Sum it up")
            return say(f"pin 12, {request.calls[-1].result}")

        hiding = RegexGuardrail("12", on_fail="fix")
        return self._agent(
            model, tools=self._tools, guardrails=hiding, budget=Budget(model_calls=3)
        )

    def _of_kind(self, kind):
        if kind == "agent":
            return self._worker()
        if kind == "plan_execute":
            return self._agent(say({"amount": 5}), strategy=kind, tools=self._tools)
        first, second = self._worker(), self._agent(lambda request: say(len(request.prompt)))

        def leader(request):
            if "coordinator" not in request.instructions:
                return say(f"In sum: {request.prompt}")
            return say("DONE" if "]:" in request.prompt else first.name)

        if kind in ("handoff", "parallel"):
            return self._agent(leader, strategy=kind, agents=[first, second])
        fields = {
            "router": {"router": lambda prompt: first.name},
            "round_robin": {"max_turns": 2},
            "random": {"max_turns": 1, "agents": [first]},
        }.get(kind, {})
        return Agent(
            name=f"team_{first.name}", strategy=kind, **{"agents": [first, second]} | fields
        )


def summary(result):
    """All of a result that does not name its run, or depend on which parallel step was first."""
    calls = sorted(
        (each.id.partition(":")[2], str(each), str(each.result)) for each in result.tool_calls
    )
    decisions = [(each.verdict, each.by) for each in result.decisions]
    return result.ok, result.text, result.sub_results, result.token_usage, calls, decisions
