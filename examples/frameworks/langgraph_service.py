"""A LangGraph graph that is deployed on Conductor and started by its name. It needs no model."""

import asyncio

from langgraph.graph import START, MessagesState, StateGraph

from agentkit_client import AgentRuntime


def shout(state: MessagesState) -> dict[str, object]:
    return {"messages": [("assistant", state["messages"][-1].text.upper())]}


graph = StateGraph(MessagesState).add_node(shout).add_edge(START, "shout").compile(name="shouter")


async def main() -> None:
    async with AgentRuntime(agents=[graph]) as runtime:
        print((await runtime.run("shouter", "any client can start this")).text)


if __name__ == "__main__":
    asyncio.run(main())
