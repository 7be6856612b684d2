"""Our events, judged by google-adk's own models, and what the host keeps for an ADK agent."""

import json

import pytest
from google.adk.agents import BaseAgent, LlmAgent
from google.adk.apps import App
from google.adk.events import Event
from google.adk.sessions import Session
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from agentkit_client.agentkit import HostLimits, Invocation
from agentkit_client.testing import call, say
from tests.agentkit.support import Held, events_of, invoke, refusal, run_body, verdict
from tests.support.tools import recorder


def validated(events):
    """`Event` ignores a field that it does not know, so each must also survive the round trip."""
    models = [Event.model_validate_json(json.dumps(event)) for event in events]
    for event, parsed in zip(events, models, strict=True):
        assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == event
    return models


async def test_a_functions_events_and_session(host, http):
    url = await host(Held(), "server")
    reply = await invoke(http, url, user_id="u", session_id="s")
    events = validated(await events_of(reply))
    assert [event.is_final_response() for event in events] == [False, False, True]

    stored = await (await http.get(f"{url}/apps/agent/users/u/sessions/s")).text()
    assert [event.author for event in Session.model_validate_json(stored).events] == [
        "user",
        "agent",
    ]


@pytest.mark.live_only
async def test_an_adk_client_can_answer_a_conductor_approval(runtime, make_agent, host, http):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="42"), say("Refunded"), tools=[refund])
    url = await host(agent, "server", runtime=runtime)
    reply = await invoke(http, url, user_id="u", session_id="s")
    calling, asking, placeholder, _notice = validated(await events_of(reply))

    [original], [request] = calling.get_function_calls(), asking.get_function_calls()
    assert types.FunctionCall.model_validate(request.args["originalFunctionCall"]) == original
    assert asking.long_running_tool_ids == {request.id}
    assert list(placeholder.actions.requested_tool_confirmations) == [original.id]

    confirmation = ToolConfirmation.model_validate(request.args["toolConfirmation"])
    confirmation.confirmed = True
    body = run_body(agent.name, verdict(request.id, **confirmation.model_dump()))
    result, answer = validated(await events_of(await http.post(f"{url}/run_sse", json=body)))
    assert [each.id for each in result.get_function_responses()] == [original.id]
    assert (answer.is_final_response(), answer.content.parts[0].text) == (True, "Refunded")
    assert calls == ["42"]


async def test_an_exception_is_in_no_event_and_no_session(urls, http):
    url = urls["ours-server"]
    reply = await invoke(http, url, '[["explode", {}]]', user_id="u", session_id="exploded")
    *events, last = await events_of(reply)
    validated(events)
    assert last["error"]["type"] == "InvocationError"
    stored = await http.get(f"{url}/apps/demo/users/u/sessions/exploded")
    assert "explode" in await stored.text()
    assert "s3cret" not in await reply.text() + await stored.text()


async def test_basic_mode_says_that_an_adk_agent_is_paused(urls, http):
    reply = await invoke(http, urls["ours-basic"], '[["pay", {"amount": 5}]]')
    assert "paused until a person confirms pay" in await reply.json()


class Hoarder(BaseAgent):
    """Keeps something in each place that ADK offers, and says what it found there."""

    async def _run_async_impl(self, context):
        session = context.session
        key = {"app_name": session.app_name, "user_id": session.user_id, "session_id": session.id}
        files = await context.artifact_service.list_artifact_keys(**key)
        found = f"{len(session.events)} {files} {sorted(session.state)}"
        for name in ("mine", "user:shared"):
            note = types.Part(text="x")
            await context.artifact_service.save_artifact(**key, filename=name, artifact=note)
        event = Event(author=self.name, content=types.ModelContent(found))
        event.actions.state_delta["user:seen"] = True
        yield event


async def test_eviction_empties_adks_stores_too(host, connect):
    app = App(name="hoard", root_agent=Hoarder(name="hoarder"))
    client = await connect(
        await host(app, "server", limits=HostLimits(max_sessions=1)), app="hoard"
    )
    texts = [(await client.run("hi", user_id=who, session_id="s")).text for who in "aaba"]
    kept = "3 ['mine', 'user:shared'] ['user:seen']"
    assert texts == ["1 [] []", kept, "1 [] []", "1 [] []"]


async def test_a_message_that_adk_would_not_take_is_400(host, http):
    url = await host(Hoarder(name="hoarder"), "server")
    await http.post(f"{url}/apps/hoarder/users/u/sessions/s")
    reply = await http.post(f"{url}/run", json=run_body("hoarder", {"txet": "hi"}))
    assert await refusal(reply) == (400, "BadRequest")


async def test_shutdown_closes_an_adk_agents_toolsets(host, exits):
    class Tools(BaseToolset):
        closed = False

        async def get_tools(self, readonly_context=None):
            return []

        async def close(self):
            self.closed = True

    tools = Tools()
    await host(LlmAgent(name="idle", tools=[tools]))
    await exits.aclose()
    assert tools.closed


async def test_a_disconnect_cancels_an_adk_agent(host, connect):
    held = Held()

    class Waiter(BaseAgent):
        async def _run_async_impl(self, context):
            async for piece in held(Invocation(prompt=context.user_content.parts[0].text)):
                yield Event(author=self.name, content=types.ModelContent(piece))

    client = await connect(await host(Waiter(name="waiter"), "stream"))
    handle = await client.start("hold", session_id="s")
    await held.entered.get()
    await handle.cancel()
    await held.cancelled.wait()
    assert (await client.run("hi", session_id="s")).text == "second"
