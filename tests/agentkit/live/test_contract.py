"""One suite for our host and the real Python servers, wherever their contracts agree."""

import json
import uuid

import pytest

from agentkit_client import (
    AgentAPIError,
    AgentNotFoundError,
    AgentRunError,
    Approve,
    Deny,
    NotWaitingError,
    TokenUsage,
    UnsupportedError,
)
from tests.agentkit.support import events_of, parts_of, pieces, refusal, run_body
from tests.support.tools import approve, collect

SIMPLE = [f"{who}-{mode}" for who in ("vendor", "ours") for mode in ("basic", "stream")]
SERVERS = ["vendor-server", "ours-server", "adk-server"]
NATIVE = [f"{name}/{route}" for name in SERVERS for route in ("run_sse", "run")]
ADAPTERS = SERVERS[:2]
EVERY = [*SIMPLE, *ADAPTERS, *NATIVE]
WITH_EVENTS = [name for name in EVERY if "basic" not in name]


def on(targets):
    return pytest.mark.parametrize("target", targets, indirect=True)


def calling(*calls):
    return json.dumps(calls)


@pytest.fixture
def user():
    return f"user-{uuid.uuid4().hex}"


@on([*SIMPLE, *SERVERS])
async def test_health(client, target):
    assert await client.health() in ("healthy", "ok")
    if target.name in SIMPLE:
        assert await client.ping() == "pong!"
        assert all([await client.readiness(), await client.liveness()])


@on(EVERY)
async def test_text_comes_once(client, target):
    handle = await client.start("héllo")
    events = await collect(handle.stream())
    assert await collect(handle.text()) == pieces(events)
    is_whole = "basic" in target.name or target.route == "run"
    assert pieces(events) == (["You said héllo"] if is_whole else ["You", " said", " héllo"])
    assert (events[-1].result.ok, events[-1].result.text) == (True, "You said héllo")


@on(EVERY)
async def test_a_session_continues_for_its_own_user_only(client, user):
    first = await client.run("one", user_id=user)
    again = await client.run("two", user_id=user, session_id=first.execution_id)
    stranger = await client.run("three", session_id=first.execution_id)
    fresh = await client.run("four", user_id=user)
    texts = [each.text.removeprefix("You said ") for each in (again, stranger, fresh)]
    assert texts == ["one and two", "three", "four"]


@on(WITH_EVENTS)
async def test_tool_calls_and_usage(client):
    events = await collect(client.stream(calling(["add", {"first": 2, "second": 3}])))
    assert [e.type for e in events if e.type != "text"] == ["tool_call", "tool_result", "done"]
    result = events[-1].result
    [made] = result.tool_calls
    assert (made.name, made.args, made.result) == ("add", {"first": 2, "second": 3}, 5)
    assert (result.ok, result.token_usage) == (True, TokenUsage(20, 10, 30))
    assert [each.tool_calls for each in result.messages] == [[], [made], []]


@on([name for name in EVERY if name.startswith(("ours-server", "adk", "vendor-server"))])
async def test_an_event_with_an_artifact_counts_once(client):
    result = await client.run("file this")
    assert (result.text, result.token_usage) == ("You said file this", TokenUsage(10, 5, 15))
    stored = await client.sessions.get(result.execution_id)
    assert stored.events[-1]["actions"]["artifactDelta"] == {"answer.txt": 0}


@on(WITH_EVENTS)
async def test_a_tool_may_return_nan(client):
    result = await client.run(calling(["measure", {}]))
    assert (result.ok, list(result.tool_calls[0].result)) == (True, ["ratio"])


@on(WITH_EVENTS)
async def test_an_answer_that_hit_the_token_limit(client):
    result = await client.run("ramble")
    assert (result.ok, result.finish_reason) == (False, "MAX_TOKENS")
    assert result.text == "You said ramble"


@on(EVERY)
async def test_an_exception_fails_the_run(client, target):
    handle = await client.start(calling(["explode", {}]))
    with pytest.raises(AgentRunError) as raised:
        await handle.wait_for_result()
    if target.name.startswith("ours"):
        assert "s3cret" not in str(raised.value)
    elif "basic" not in target.name and target.route != "run":
        assert "s3cret" in str(raised.value)


@on([*ADAPTERS, *NATIVE])
async def test_approve_runs_each_call_of_the_turn_once(client):
    handle = await client.start(calling(["pay", {"amount": 5}], ["pay", {"amount": 7}]))
    pause = await handle.wait_until_waiting()
    assert (pause.kind, pause.agent_name) == ("approval", "demo")
    assert [each.args for each in pause.tool_calls] == [{"amount": 5}, {"amount": 7}]
    assert (await client.sessions.get(handle.execution_id)).state == {}

    await handle.approve("Checked")
    with pytest.raises(NotWaitingError):
        await handle.approve()
    events = await collect(handle.stream())
    results = [event.result for event in events if event.type == "tool_result"]
    assert results == [each.result for each in events[-1].result.tool_calls] == ["paid 5", "paid 7"]
    assert events[-1].result.ok


@on(NATIVE)
async def test_reject_never_runs_the_tool(client):
    handle = await client.start(calling(["pay", {"amount": 5}]))
    await handle.wait_until_waiting()
    await handle.reject("Too much")
    result = await handle.wait_for_result()
    assert (result.ok, result.rejected, result.reason) == (False, True, "Too much")
    assert "rejected" in result.tool_calls[0].error
    assert (await client.sessions.get(handle.execution_id)).state == {}


@on([*ADAPTERS, *NATIVE])
async def test_each_call_gets_its_own_verdict_but_no_edit(client):
    handle = await client.start(calling(["pay", {"amount": 5}], ["pay", {"amount": 7}]))
    first, second = (await handle.wait_until_waiting()).tool_calls
    with pytest.raises(UnsupportedError, match="its own arguments"):
        await handle.decide({first.id: Approve(args={"amount": 1}), second.id: Approve()})
    await handle.decide({first.id: Deny("Twice"), second.id: Approve()}, by="alice")

    *events, done = await collect(handle.stream())
    denied, paid = done.result.tool_calls
    assert (done.result.ok, "rejected" in denied.error, paid.result) == (True, True, "paid 7")
    assert (await client.sessions.get(handle.execution_id)).state == {"paid": 7}
    assert [(d.tool_call, d.verdict, d.by, d.comment) for d in done.result.decisions] == [
        (first, "denied", "alice", "Twice"),
        (second, "approved", "alice", None),
    ]
    assert [each.decision for each in events if each.type == "decision"] == done.result.decisions


@on(["vendor-stream", "ours-stream"])
async def test_a_confirmation_that_cannot_be_answered_ends_the_run(client):
    result = await client.run(calling(["pay", {"amount": 5}]))
    assert (result.ok, result.finish_reason) == (False, "TOOL_CALLS")
    assert "needs confirmation" in result.reason


@on(NATIVE)
async def test_state_goes_both_ways(client):
    session = await client.sessions.create(state={"paid": 1, "city": "Oslo"})
    ids = {"session_id": session.id}
    peeks = calling(["peek", {"key": "city"}], ["peek", {"key": "snake_key"}])
    seen = await client.run(peeks, state={"snake_key": 2}, **ids)
    assert [each.result for each in seen.tool_calls] == ["Oslo", "2"]
    await client.run(calling(["pay", {"amount": 5}]), on_pause=approve, **ids)
    state = (await client.sessions.get(session.id)).state
    assert state == {"paid": 6, "city": "Oslo", "snake_key": 2}


@on([f"{name}/run_sse" for name in SERVERS])
async def test_a_users_sessions_share_the_users_state(client, user):
    sessions, mine = client.sessions, {"user_id": user}
    await client.run("hi", session_id="a", state={"own": 1, "user:city": "Oslo"}, **mine)
    second = await sessions.create("b", state={"user:plan": "pro"}, **mine)
    shared = {"user:city": "Oslo", "user:plan": "pro"}
    assert second.state == (await sessions.get("b", **mine)).state == shared
    assert (await sessions.get("a", **mine)).state == {"own": 1, **shared}
    assert (await sessions.create(user_id=f"not-{user}")).state == {}

    seen = await client.run(calling(["peek", {"key": "user:plan"}]), session_id="a", **mine)
    assert seen.tool_calls[0].result == "pro"


@on([f"{name}/run_sse" for name in SERVERS])
async def test_sessions(client, user):
    sessions = client.sessions
    assert "demo" in await client.list_apps()
    named = await sessions.create("a:b", user_id=user, state={"k": 1})
    assert (named.id, named.app_name, named.user_id, named.state) == ("a:b", "demo", user, {"k": 1})
    unnamed = await sessions.create(user_id=user)
    with pytest.raises(AgentAPIError) as raised:
        await sessions.create("a:b", user_id=user)
    assert raised.value.status == 409

    await client.run("hi", user_id=user, session_id="a:b")
    stored = await sessions.get("a:b", user_id=user)
    assert parts_of(stored.events, "text") == ["hi", "You said hi"]
    listed = await sessions.list(user_id=user)
    assert {each.id: each.events for each in listed} == {"a:b": [], unnamed.id: []}

    for _ in range(2):
        await sessions.delete("a:b", user_id=user)
    with pytest.raises(AgentNotFoundError):
        await sessions.get("a:b", user_id=user)
    assert (await client.run("anew", user_id=user, session_id="a:b")).text == "You said anew"


@on(SERVERS)
async def test_a_run_needs_its_session_and_may_be_in_snake_case(target, http, user):
    missing = await http.post(f"{target.url}/run_sse", json=run_body("demo", {"text": "hi"}))
    assert missing.status == 404

    await http.post(f"{target.url}/apps/demo/users/{user}/sessions/s", json={})
    message = {"role": "user", "parts": [{"text": "hi"}]}
    body = {"app_name": "demo", "user_id": user, "session_id": "s", "new_message": message}
    events = await events_of(await http.post(f"{target.url}/run_sse", json=body))
    assert parts_of(events, "text") == ["You said hi"]


@on(SIMPLE)
async def test_bad_json_is_400(target, http):
    assert await refusal(await http.post(f"{target.url}/invoke", data=b"{")) == (400, "BadRequest")
