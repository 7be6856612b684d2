"""Agent-server mode, where it is the host's own. `live/test_contract.py` has the rest."""

import json

import pytest

from agentkit_client import AgentAPIError, AgentNotFoundError, DefinitionError
from agentkit_client.agentkit import HostLimits
from tests.agentkit.support import Held, echo, events_of, invoke, parts_of, refusal, run_body

SESSIONS = "/apps/agent/users/u/sessions"
HI = {"text": "hi"}


@pytest.fixture
async def url(host, http):
    url = await host(Held(), "server")
    await http.post(f"{url}{SESSIONS}/s")
    return url


async def test_partials_come_only_when_asked_for_and_are_not_stored(url, http):
    async def texts(**fields):
        reply = await http.post(f"{url}/run_sse", json=run_body("agent", HI, **fields))
        return parts_of(await events_of(reply), "text")

    assert await texts(streaming=True) == ["first ", "second", "first second"]
    assert await texts() == ["first second"]
    whole = await http.post(f"{url}/run", json=run_body("agent", HI, streaming=True))
    assert parts_of(await whole.json(), "text") == ["first second"]
    stored = await (await http.get(f"{url}{SESSIONS}/s")).json()
    assert parts_of(stored["events"], "text") == ["hi", "first second"] * 3


@pytest.mark.parametrize("body", [{"k": 1}, {"state": {"k": 1}}], ids=["python", "java"])
async def test_either_form_of_state_is_taken(url, http, body):
    reply = await http.post(f"{url}{SESSIONS}/new", json=body)
    assert (await reply.json())["state"] == {"k": 1}


async def test_a_function_sees_the_state(host, connect):
    async def peek(invocation):
        invocation.state["kept"].append("scribble")
        return invocation.state

    client = await connect(await host(peek, "server"), app="peek")
    await client.sessions.create("s", state={"kept": []})
    result = await client.run("hi", session_id="s", state={"new": 1, "temp:once": 2})
    assert result.text == '{"kept":["scribble"],"new":1,"temp:once":2}'
    assert (await client.sessions.get("s")).state == {"kept": [], "new": 1}


@pytest.mark.parametrize("path", ["/run", "/run_sse"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (run_body("other", HI), 404),
        (run_body("agent", HI, session_id="missing"), 404),
        (run_body("agent", HI, userId="someone-else"), 404),
        (run_body("agent", HI, userId="a b"), 400),
        (run_body("agent"), 400),
        (run_body("agent", {"text": 1}), 400),
        (run_body("agent", HI, {"inlineData": {"data": ""}}), 400),
        ({"appName": "agent"}, 400),
        (run_body("agent", {"text": "x" * 2**20}), 413),
    ],
)
@pytest.mark.filterwarnings("ignore:Sending a large body:ResourceWarning")
async def test_a_bad_run_is_refused_and_not_stored(url, http, path, body, status):
    assert (await refusal(await http.post(url + path, json=body)))[0] == status
    assert (await (await http.get(f"{url}{SESSIONS}/s")).json())["events"] == []


async def test_an_unknown_app_names_the_right_one(url, connect):
    with pytest.raises(AgentNotFoundError, match="the only app here is agent"):
        await (await connect(url, app="other")).start("hi")


@pytest.mark.parametrize(
    "origins",
    [["https://app.test"], [" HTTPS://App.test:443/ "], "http://b.test, https://app.test"],
)
async def test_a_listed_origin_may_call(host, http, origins):
    url = await host(echo, "server", cors_origins=origins)
    page = {"Origin": "https://app.test"}
    asking = {**page, "Access-Control-Request-Headers": "user_id, content-type"}
    preflight = await http.options(f"{url}/invoke", headers=asking)
    assert preflight.headers["Access-Control-Allow-Headers"] == "user_id, content-type"
    assert "DELETE" in preflight.headers["Access-Control-Allow-Methods"]

    replies = [preflight, await invoke(http, url, **page), await invoke(http, url, " ", **page)]
    assert [reply.status for reply in replies] == [204, 200, 400]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {page["Origin"]}


@pytest.mark.parametrize(("origins", "status"), [([], 403), (["https://a.test"], 403), ("*", 200)])
async def test_any_other_page_is_refused(host, http, origins, status):
    url = await host(echo, "server", cors_origins=origins)
    reply = await invoke(http, url, Origin="https://other.test")
    assert reply.status == status
    assert ("Access-Control-Allow-Origin" in reply.headers) == (status == 200)
    assert (await invoke(http, url, Origin=url)).status == 200


async def test_shared_state_lasts_as_long_as_those_who_share_it(host, connect):
    sessions = (await connect(await host(echo, "server"))).sessions
    await sessions.create("a", state={"own": 1, "user:city": "Oslo", "app:motd": "Hi"})
    await sessions.create("b")
    await sessions.delete("a")
    assert (await sessions.get("b")).state == {"user:city": "Oslo", "app:motd": "Hi"}
    await sessions.delete("b")
    assert (await sessions.create("c")).state == {"app:motd": "Hi"}


async def test_shared_state_counts_towards_the_memory_bound(host, connect):
    limits = HostLimits(max_session_bytes=10_000)
    sessions = (await connect(await host(echo, "server", limits=limits))).sessions
    for user_id in "abc":
        await sessions.create(user_id=user_id, state={"user:big": "x" * 4000})
    assert [len(await sessions.list(user_id=each)) for each in "abc"] == [0, 1, 1]

    for _ in range(2):
        await sessions.create(state={"app:one": "x" * 4000})
    with pytest.raises(AgentAPIError, match="413"):
        await sessions.create(state={"app:two": "x" * 4000})


def nested(depth):
    return '{"in":' * (depth - 1) + "{}" + "}" * (depth - 1)


@pytest.mark.parametrize("depth", [101, 600, 2000])
async def test_data_that_is_nested_too_deep_is_400(url, http, depth):
    message = {"functionResponse": {"name": "f", "response": "DEEP"}}
    for path, body in [
        (SESSIONS, {"state": "DEEP"}),
        (f"{SESSIONS}/new", "DEEP"),
        ("/run", run_body("agent", HI, stateDelta="DEEP")),
        ("/run", run_body("agent", message)),
    ]:
        reply = await http.post(url + path, data=json.dumps(body).replace('"DEEP"', nested(depth)))
        assert await refusal(reply) == (400, "BadRequest")
        assert "nested more than 100 levels" in await reply.text()
    assert (await http.post(f"{url}/run", json=run_body("agent", HI))).status == 200


async def test_the_client_has_the_same_depth_limit(url, connect):
    client, state = await connect(url, app="agent"), json.loads(nested(100))
    result = await client.run("hi", state=state)
    assert (await client.sessions.get(result.execution_id)).state == state
    for more in (1, 2000):
        for _ in range(more):
            state = {"in": state}
        with pytest.raises(DefinitionError, match="state is nested more than 100 levels"):
            await client.run("hi", state=state)
        with pytest.raises(DefinitionError, match="state is nested more than 100 levels"):
            await client.sessions.create(state=state)
