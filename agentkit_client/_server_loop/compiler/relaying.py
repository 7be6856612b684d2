"""Sends a run's model calls through the relay, if its start named one.

One definition serves runs with and without a relay, so a script chooses each call's address.
"""

from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.structure import guardrails_of
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    agent_of,
    leave_settings,
    settings_of,
)
from agentkit_client._transport.urls import segment
from agentkit_client.wire import AgentConfig
from agentkit_client.wire._relay import PUBLIC_ADDRESSES, CallAddress, upstream_name


def note_output_guardrails(config: AgentConfig, agent: Agent[Any]) -> None:
    """Our workers take the place of guardrails for other jobs too, so the wire form cannot tell."""
    if any(each.position == "output" for each in guardrails_of(agent)):
        leave_settings(config, checks_answer=True)


def checks_answer(workflow: Json) -> bool:
    """If so, no text of this agent or of any below it may be shown before it has passed."""
    guardrails = agent_of(workflow).get("guardrails") or ()
    of_another_library = any(not names.is_added(each.get("name") or "") for each in guardrails)
    return of_another_library or bool(settings_of(workflow).get("checks_answer"))


def route(workflow: Json, model_call: Json, place: Place, provider: str) -> Json:
    """What `route.js` is given. It fills in the parts of the address that are left in brackets."""
    name = workflow["name"]
    own_url = model_call["inputParameters"].get("baseUrl")
    address = CallAddress(
        root_id=place.root_id,
        execution_id="${workflow.workflowId}",
        agent_name=segment(names.owner_of(name)),
        turn="<turn>",
        text="<text>",
        answer="data" if agent_of(workflow).get("outputType") else "prose",
        upstream=upstream_name(own_url) if own_url else "<provider>",
    )
    chooses_a_member = name.endswith("_router_wf")
    return {
        "relay": place.given("relay"),
        "path": address.path,
        "mark": address.mark,
        "is_held": chooses_a_member or place.holds_text,
        "provider": provider,
        "providers": list(PUBLIC_ADDRESSES),
        "own_url": own_url,
    }
