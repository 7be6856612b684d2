"""Agent-server mode, where it is the host's own. `live/test_contract.py` has the rest."""

import pytest

from agentkit_client import AgentNotFoundError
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
