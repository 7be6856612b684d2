"""Read by pyright, never run. Each `ignore` marks a misuse, and fails if it is not needed."""

from dataclasses import dataclass
from pathlib import Path
from typing import assert_type

from agentkit_client import (
    Agent,
    AgentHandle,
    AgentResult,
    AgentRuntime,
    Pause,
    ToolContext,
    sync,
    tool,
)
from agentkit_client.agentkit import AgentKitRuntime


@dataclass
class Verdict:
    fair: bool


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool(approval_required=True)
async def refund(order_id: str) -> bool:
    return bool(order_id)


class Shop:
    @tool
    def price(self, item: str) -> float:
        return len(item)


async def tools_keep_their_signatures() -> None:
    assert_type(add(1, b=2), int)
    assert_type(await refund("42"), bool)
    assert_type(Shop().price("tea"), float)
    add("one")  # pyright: ignore[reportArgumentType]
    await refund(order="42")  # pyright: ignore[reportCallIssue]
    Shop().price(1)  # pyright: ignore[reportArgumentType]
    tool(approval=True)  # pyright: ignore[reportCallIssue]


async def results_have_the_output_type(runtime: AgentRuntime) -> None:
    writer = Agent(name="writer", model="openai/gpt-4o", tools=[add, refund, Shop().price])
    judge = Agent(name="judge", model="openai/gpt-4o", output_type=Verdict)
    assert_type(Agent(name="either", output_type=Verdict | int), Agent[Verdict | int])

    handle = await runtime.start(judge, "go")
    assert_type(handle, AgentHandle[Verdict])
    assert_type(await handle.wait_for_result(), AgentResult[Verdict])
    assert_type(await handle.wait_until_waiting(), Pause | None)
    assert_type((await runtime.run(writer >> judge, "go")).output, Verdict)
    assert_type((await runtime.run(judge.replace(name="other"), "go")).output, Verdict)
    assert_type(await runtime.attach("id", agent=judge), AgentHandle[Verdict])
    assert_type((await runtime.run(writer, "go")).text, str)
    assert_type((await runtime.run("deployed", "go")).text, str)
    assert_type((await runtime.run(Path("skill"), "go")).text, str)
    async for outcome in runtime.map(judge, ["a", "b"]):
        assert_type(outcome.result, AgentResult[Verdict] | None)

    print((await runtime.run(judge, "go")).output.unfair)  # pyright: ignore[reportAttributeAccessIssue]
    await runtime.start(judge, "go", idempotent="k")  # pyright: ignore[reportCallIssue]
    await runtime.start(add, "go")  # pyright: ignore[reportArgumentType]


async def events_narrow_by_type(runtime: AgentKitRuntime) -> None:
    async for event in runtime.stream("go", user_id="alice"):
        if event.type == "text":
            assert_type(event.text, str)
        elif event.type == "waiting":
            assert_type(event.pause, Pause)
        elif event.type == "gap":
            print(event.text)  # pyright: ignore[reportAttributeAccessIssue]


def blocking(agent: Agent[int]) -> None:
    with sync.AgentRuntime() as runtime:
        assert_type(runtime.start(agent, "go"), sync.AgentHandle[int])
        result = runtime.run(agent, "go", on_pause=lambda handle, pause: handle.approve())
        assert_type(result.output, int)
        runtime.run(agent, "go", sesion_id="1")  # pyright: ignore[reportCallIssue]


@tool(approval_required=lambda amount: amount > 100)
def pay(amount: float, context: ToolContext[list[str]]) -> None:
    assert_type(context.deps, list[str])
