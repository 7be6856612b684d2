import asyncio
from typing import TypedDict

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from agentkit_client import AgentRunError, AgentRuntime, DefinitionError, UnsupportedError
from agentkit_client.frameworks import Passthrough
from agentkit_client.testing import call, say
from tests.frameworks.steps import Verdict
from tests.support.tools import collect

pytestmark = pytest.mark.live_only


class Question(TypedDict):
    text: str


class Essay(TypedDict):
    topic: str
    draft: str


def graph_of(node, state=MessagesState, **options):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(**options)


def answering(text, **options):
    return graph_of(lambda state: {"messages": [("assistant", text)]}, **options)


def refund(order_id: str) -> str:
    """Refund an order."""
    return f"done {order_id}"


@pytest.fixture
async def chat(server):
    """LangChain's OpenAI client, on a script."""

    def make(*steps):
        model = server.model.add(steps).removeprefix("openai/")
        return ChatOpenAI(
            model=model, base_url=server.model.url, api_key="x", http_async_client=http
        )

    async with httpx.AsyncClient() as http:
        yield make


async def test_a_langchain_agent_calls_its_tools_here(server, runtime, chat, name):
    model = chat(call("refund", order_id="42"), say("Refunded"))
    agent = create_agent(model, [refund], name=name)

    result = await runtime.run(agent, "Refund ${SERVER_ONLY}")
    assert (result.ok, result.text) == (True, "Refunded")
    last = server.model.requests_to(model.model_name)[-1]
    assert (last.prompt, last.tool_results) == ("Refund ${SERVER_ONLY}", ["done 42"])


async def test_a_structured_response_is_the_output(runtime, chat):
    agent = create_agent(chat(call("Verdict", score=7)), response_format=ToolStrategy(Verdict))
    assert (await runtime.run(agent, "Judge")).output == {"score": 7}


async def test_a_chain_streams_its_result(server, runtime, chat):
    model = chat(say("Bonjour"))
    chain = ChatPromptTemplate.from_template("Translate: {text}") | model

    *_, done = await collect(runtime.stream(chain, "Hello"))
    assert done.result.text == "Bonjour"
    assert server.model.requests_to(model.model_name)[0].prompt == "Translate: Hello"


async def test_a_graph_with_one_field_gets_each_prompt_there(runtime):
    graph = graph_of(lambda state: {"text": state["text"][::-1]}, Question)
    outcomes = await collect(runtime.map(graph, ["abc", '{"a": 1}']))
    assert [each.result.output for each in outcomes] == [{"text": "cba"}, {"text": '}1 :"a"{'}]


async def test_a_graph_with_other_input_needs_adapters(runtime):
    graph = graph_of(lambda state: {"draft": f"On {state['topic']}"}, Essay)
    with pytest.raises(DefinitionError, match="fields topic, draft: say where the prompt goes"):
        await runtime.start(graph, "bees")

    adapted = Passthrough(graph, input=lambda text: {"topic": text}, output=lambda s: s["draft"])
    assert (await runtime.run(adapted, "bees")).text == "On bees"


async def test_a_bare_lambda_is_a_runnable(runtime):
    assert (await runtime.run(RunnableLambda(lambda text: text.title()), "hi")).text == "Hi"


async def test_an_entrypoint_gets_the_prompt(runtime):
    @entrypoint()
    async def shout(text):
        return text.upper()

    assert (await runtime.run(shout, "hi")).text == "HI"


async def test_session_id_is_the_checkpointers_thread(runtime):
    def count(state):
        return {"messages": [("assistant", f"seen {len(state['messages'])}")]}

    graph = graph_of(count, checkpointer=InMemorySaver())
    texts = [(await runtime.run(graph, "hi", session_id=key)).text for key in ("a", "a", None)]
    assert texts == ["seen 1", "seen 3", "seen 1"]


async def test_graphs_of_one_name_never_serve_each_others_runs(runtime, name):
    graphs = {tenant: answering(tenant, name=name) for tenant in ("acme", "globex")}
    tenants = ["acme", "globex"] * 3
    await runtime.deploy(graphs["acme"])
    results = await asyncio.gather(*(runtime.run(graphs[each], "Whose?") for each in tenants))
    assert [result.text for result in results] == tenants


async def test_a_served_graph_is_started_by_name(server, runtime, name):
    graph = answering("served", name=name)
    async with AgentRuntime(server.url, agents=[graph]) as host:
        assert (await runtime.run(name, "go")).text == "served"
        assert (await host.run(graph, "go")).text == "served"
        [deployed] = await host.deploy(graph)
    assert deployed.required_workers == ["own loop"]


async def test_an_unnamed_graph_is_not_deployed(runtime, name):
    with pytest.raises(DefinitionError, match="langgraph agent needs a name"):
        await runtime.deploy(answering("x"))
    [deployed] = await runtime.deploy(Passthrough(answering("x"), name=name))
    assert deployed.name == name


async def test_attach_takes_over_a_run_whose_runtime_closed(server, runtime):
    began = asyncio.Event()

    async def stuck(state):
        began.set()
        await asyncio.Event().wait()

    async with AgentRuntime(server.url, shutdown_grace=0) as first:
        handle = await first.start(graph_of(stuck), "go")
        await began.wait()
    attached = await runtime.attach(handle.execution_id, agent=answering("rescued"))
    assert (await attached.wait_for_result()).text == "rescued"


async def test_pauses_that_show_in_a_graph_are_refused(runtime, chat):
    class Review(HumanInTheLoopMiddleware):
        pass

    guarded = create_agent(chat(say("x")), [refund], middleware=[Review({"refund": True})])
    for graph, cause in [
        (answering("x", interrupt_before=["only"]), "interrupt_before"),
        (graph_of(answering("x", interrupt_after=["only"])), "interrupt_after"),
        (guarded, "Review"),
    ]:
        with pytest.raises(DefinitionError, match=f"has {cause}.*cannot wait for a person"):
            await runtime.start(graph, "go")


@pytest.mark.parametrize("how", ["called", "called inside a chain", "declared inside a chain"])
async def test_any_other_interrupt_fails_the_run(runtime, how):
    agent = graph_of(lambda state: interrupt("May I?"), Question, checkpointer=InMemorySaver())
    if how.startswith("declared"):
        agent = graph_of(lambda state: state, Question, interrupt_before=["only"])
    if how.endswith("chain"):
        agent = RunnableLambda(lambda text: {"text": text}) | agent | (lambda state: "All fine")
    with pytest.raises(AgentRunError, match="the graph was interrupted"):
        await runtime.run(agent, "go")


async def test_an_exception_fails_the_run_after_one_attempt(runtime):
    attempts = []

    def broken(state):
        attempts.append(state)
        raise ValueError("no such order")

    with pytest.raises(AgentRunError, match="ValueError: no such order"):
        await runtime.run(graph_of(broken), "go")
    assert len(attempts) == 1


async def test_media_is_refused(server, runtime):
    with pytest.raises(UnsupportedError, match="would ignore media"):
        await runtime.run(answering("x"), "go", media=[f"{server.model.url}/picture.png"])


async def test_a_graph_must_be_compiled(runtime):
    with pytest.raises(DefinitionError, match=r"call its compile\(\) first"):
        await runtime.start(StateGraph(MessagesState), "go")
