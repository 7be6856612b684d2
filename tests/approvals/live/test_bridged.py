"""Another library's agent passes the same gate."""

import uuid

from agentkit_client import Approve, Deny
from agentkit_client.testing import call, say


async def test_an_openai_agents_rule_and_verdicts(server, runtime, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    import agents  # noqa: PLC0415 (it reads that variable)

    paid, shown = [], []

    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 100

    @agents.function_tool(needs_approval=is_large)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    async def review(handle, pause):
        shown.extend(each.args["amount"] for each in pause.tool_calls)
        first, second = pause.tool_calls
        await handle.decide({first.id: Approve(args={"amount": 150}), second.id: Deny("No")})

    model = server.model.add([[call("pay", amount=each) for each in (5, 200, 300)], say("Done")])
    agent = agents.Agent(name=f"agent_{uuid.uuid4().hex[:8]}", model=model, tools=[pay])
    result = await runtime.run(agent, "go", on_pause=review)
    assert (shown, sorted(paid), result.text) == ([200, 300], [5, 150], "Done")
