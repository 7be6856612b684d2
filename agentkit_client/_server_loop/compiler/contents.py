"""`include_contents="none"`: an agent that is shown the run's prompt, and nothing said since."""

from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.carry.amendment import members_of
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    OURS,
    Json,
    leave_settings,
    redirect,
    settings_of,
)
from agentkit_client.wire import AgentConfig

_OWN_PROMPT = "${workflow.input.prompt}"
_PASSED_PROMPT = f"${{workflow.input.{OURS}.prompt}}"


def note_contents(builder: Builder, agent: Agent[Any], config: AgentConfig) -> None:
    if agent.include_contents != "none":
        return
    if builder.profile.ignores_include_contents:
        builder.needs_amendment("include_contents")
        leave_settings(config, hides_conversation=True)
    else:
        config.include_contents = "none"


def hide_conversation(workflow: Json, place: Place, run_prompt: str = _OWN_PROMPT) -> bool:
    """For an amended workflow. Returns whether it or any of its members reads `run_prompt`."""
    if _hides(workflow):
        redirect(workflow, place.given("history"), place.given("nothing"))
    is_read = False
    for member in members_of(workflow):
        inner, inputs = member["subWorkflowParam"]["workflowDefinition"], member["inputParameters"]
        if _hides(inner):
            hide_conversation(inner, Place(is_root=False))
            inputs["prompt"], is_read = run_prompt, True
        elif hide_conversation(inner, Place(is_root=False), _PASSED_PROMPT):
            inputs[OURS], is_read = inputs[OURS] | {"prompt": run_prompt}, True
    return is_read


def _hides(workflow: Json) -> bool:
    return bool(settings_of(workflow).get("hides_conversation"))
