"""Running LangChain runnables and LangGraph graphs."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from agentkit_client._bridges.passthrough import Passthrough, as_one_step
from agentkit_client._bridges.translation import is_instance
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._extras import needs_extra
from agentkit_client.errors import DefinitionError, UnsupportedError

with needs_extra("langchain"):
    from langchain_core.messages import BaseMessage, HumanMessage
    from langgraph.callbacks import GraphCallbackHandler
    from langgraph.pregel import Pregel

_NO_PAUSES = (
    "a graph runs as one task, which cannot wait for a person: use an Agent with "
    "@tool(approval_required=True)"
)


def own_loop(wrapped: Passthrough) -> OwnLoop:
    """Of any runnable. LangChain's `create_agent` returns a compiled graph."""
    runnable = wrapped.agent
    bound = getattr(runnable, "config", None) or {}
    name = bound.get("run_name") or getattr(runnable, "name", None)
    invoke = partial(_invoke, runnable, bound)
    if not isinstance(runnable, Pregel):
        return as_one_step(wrapped, "langchain", invoke, name=name, output=_answer)
    for part in (runnable, *(inner for _, inner in runnable.get_subgraphs(recurse=True))):
        for pause in _pauses(part):
            raise DefinitionError(f"the graph has {pause}, but {_NO_PAUSES}")
    if name == "LangGraph":  # what every graph is called that was given no name
        name = None
    made_by = bound.get("metadata", {}).get("ls_integration")
    framework = "langchain" if made_by == "langchain_create_agent" else "langgraph"
    prepare = wrapped.input or _input_of(runnable)
    return as_one_step(wrapped, framework, invoke, name=name, input=prepare, output=_answer)


async def _invoke(runnable: Any, bound: Mapping[str, Any], given: Any, conversation: str) -> Any:
    interrupts = _Interrupts()
    configurable = {"thread_id": conversation, "session_id": conversation}
    configurable |= bound.get("configurable", {})  # a thread that the user chose stays
    config = {"configurable": configurable, "callbacks": [interrupts]}
    returned = await runnable.ainvoke(given, config)
    if interrupts.seen:
        raise UnsupportedError(f"the graph was interrupted, but {_NO_PAUSES}")
    return returned


def _input_of(graph: Any) -> Callable[[str], Any]:
    builder = getattr(graph, "builder", None)
    if builder is None:  # an @entrypoint function
        return str
    fields = list(builder.schemas[builder.input_schema])
    if "messages" in fields:
        return lambda prompt: {"messages": [HumanMessage(prompt)]}
    if len(fields) == 1:
        return lambda prompt: {fields[0]: prompt}
    raise DefinitionError(
        f"the graph's input has the fields {', '.join(fields)}: say where the prompt goes, "
        f"as in Passthrough(graph, input=lambda prompt: {{{fields[0]!r}: prompt}})"
    )


def _answer(returned: Any) -> Any:
    if isinstance(returned, Mapping):
        if returned.get("structured_response") is not None:
            return returned["structured_response"]
        if returned.get("messages"):
            return _answer(returned["messages"][-1])
    return str(returned.text) if isinstance(returned, BaseMessage) else returned


class _Interrupts(GraphCallbackHandler):  # type: ignore[misc]
    """An interrupted graph returns as if it had finished, even from deep inside a chain."""

    run_inline = True
    seen = False

    def on_interrupt(self, event: object) -> None:
        self.seen = True


def _pauses(graph: Any) -> Iterator[str]:
    """The pauses that show before a run. A call of `interrupt()` shows only when it is made."""
    if getattr(graph, "interrupt_before_nodes", None):
        yield "interrupt_before"
    if getattr(graph, "interrupt_after_nodes", None):
        yield "interrupt_after"
    for node in getattr(graph, "nodes", {}).values():
        hook = getattr(node.bound, "func", None) or getattr(node.bound, "afunc", None)
        middleware = getattr(hook, "__self__", None)
        if is_instance(middleware, "langchain.agents.middleware", "HumanInTheLoopMiddleware"):
            yield type(middleware).__name__
