"""What the client sends, what it refuses to send, and what it sends again."""

import json

import pytest

from agentkit_client import (
    AgentAPIError,
    AgentAuthError,
    AgentBusyError,
    AgentConnectionError,
    DefinitionError,
    HttpOptions,
    NotWaitingError,
    UnsupportedError,
)
from agentkit_client.agentkit import AgentKitRuntime
from agentkit_client.testing import faults
from tests.agentkit.support import CONFIRMATION
from tests.support.canned import json_reply

HELLO = json_reply("Hello")


def refused(status, kind):
    return json_reply({"error": {"type": kind, "message": "no"}}, status)


def session(session_id):
    return json_reply({"id": session_id, "appName": "demo", "userId": "agentkit_user"})


def calls(seen):
    return [
        (r.method, r.path.partition("/sessions")[2], body and json.loads(body)) for r, body in seen
    ]


@pytest.mark.parametrize("suffix", ["/pre/fix", "/pre/fix/ \n", "/pre/fix/invoke"])
@pytest.mark.parametrize("key", ["s3cret", " Bearer s3cret\r\n"])
async def test_the_prefix_and_the_key_are_sent(canned, connect, suffix, key):
    url, seen = await canned(HELLO)
    client = await connect(url + suffix, api_key=key)
    await client.run("héllo\n", user_id=" alice ", session_id="a:b.c")

    [(request, body)] = seen
    assert (request.path, json.loads(body)) == ("/pre/fix/invoke", {"prompt": "héllo\n"})
    sent = [request.headers[name] for name in ("Authorization", "user_id", "session_id")]
    assert sent == ["Bearer s3cret", "alice", "a:b.c"]
    assert "s3cret" not in repr(client)


async def test_the_defaults(canned, connect, monkeypatch):
    url, seen = await canned(HELLO)
    monkeypatch.setenv("AGENTKIT_URL", f" {url}/invoke")
    monkeypatch.setenv("AGENTKIT_API_KEY", "key\n")
    result = await (await connect(None)).run("hi")
    request = seen[0][0]
    sent = [request.headers[name] for name in ("Authorization", "user_id", "session_id")]
    assert (request.path, sent) == ("/invoke", ["Bearer key", "agentkit_user", result.execution_id])


@pytest.mark.parametrize("bad", ["", "a/b", "..", "a\r\nX: y", "-a", "é", "a" * 129, "a?b", 7])
@pytest.mark.parametrize("name", ["user_id", "session_id"])
async def test_a_bad_id_is_never_sent(canned, connect, name, bad):
    url, seen = await canned(HELLO)
    client = await connect(url, app="demo")
    ids = {"user_id": "u", "session_id": "s", name: bad}
    for method in (client.sessions.create, client.sessions.get, client.sessions.delete):
        with pytest.raises(DefinitionError, match=name):
            await method(**ids)
    with pytest.raises(DefinitionError, match=name):
        await client.start("hi", **ids)
    assert seen == []


async def test_an_apps_name_stays_one_segment(canned, connect):
    url, seen = await canned(json_reply([]))
    await (await connect(url, app="a/b?c")).sessions.list()
    assert seen[0][0].raw_path == "/apps/a%2Fb%3Fc/users/agentkit_user/sessions"


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"url": None}, DefinitionError, "AGENTKIT_URL"),
        ({"app": " "}, DefinitionError, "blank"),
        ({"api_key": "a\nb"}, DefinitionError, "control character"),
        ({"api_key": "k", "url": "http://u:p@127.0.0.1"}, DefinitionError, "credentials"),
        ({"api_key": "k", "http": HttpOptions(headers={"authorization": "x"})}, ValueError, "cred"),
        ({"idle_timeout": 0}, DefinitionError, "idle_timeout"),
        ({"streaming": False}, UnsupportedError, "app="),
    ],
)
def test_bad_settings(options, error, cause):
    with pytest.raises(error, match=cause):
        AgentKitRuntime(**{"url": "127.0.0.1", **options})


async def test_what_would_be_ignored_is_refused(canned, connect):
    url, seen = await canned(HELLO)
    client = await connect(url)
    with pytest.raises(DefinitionError, match="blank"):
        await client.start(" ")
    with pytest.raises(DefinitionError, match="history"):
        await client.start("hi", history=[])
    with pytest.raises(UnsupportedError, match="state"):
        await client.start("hi", state={"k": 1})
    with pytest.raises(DefinitionError, match="concurrency=1"):
        client.map(["a", "b"], session_id="s")
    assert seen == []


@pytest.mark.parametrize(
    ("reply", "error", "status", "attempts"),
    [
        (refused(400, "BadRequest"), AgentAPIError, 400, 1),
        (refused(401, "Unauthorized"), AgentAuthError, 401, 1),
        (refused(413, "PayloadTooLarge"), AgentAPIError, 413, 1),
        (refused(409, "SessionBusy"), AgentBusyError, 409, 2),
        (refused(503, "ServiceUnavailable"), AgentBusyError, 503, 2),
        (refused(503, "HTTPException"), AgentBusyError, 503, 1),
        (faults.status(503), AgentBusyError, 503, 1),
        (faults.status(502), AgentAPIError, 502, 1),
    ],
)
async def test_only_a_refusal_that_proves_nothing_ran_is_retried(
    canned, connect, reply, error, status, attempts
):
    url, seen = await canned(reply)
    with pytest.raises(error) as raised:
        await (await connect(url, retries=1)).run("hi")
    assert (type(raised.value), raised.value.status, len(seen)) == (error, status, attempts)


async def test_a_retry_can_succeed(canned, connect):
    url, _ = await canned(refused(409, "SessionBusy"), HELLO)
    assert (await (await connect(url)).run("hi")).text == "Hello"


async def test_java_calls_a_duplicate_session_a_bad_request(canned, connect):
    events = json_reply([{"author": "demo", "content": {"parts": [{"text": "Hello"}]}}])
    url, seen = await canned(json_reply({}, 400), session("s"), events)
    client = await connect(url, app="demo", streaming=False)
    assert (await client.run("hi", session_id="s")).text == "Hello"
    assert [request.method for request, _ in seen] == ["POST", "GET", "POST"]


async def test_any_other_bad_request_for_a_session_is_raised(canned, connect):
    url, _ = await canned(json_reply({"message": "why"}, 400), json_reply({}, 404))
    with pytest.raises(AgentAPIError, match="400: why"):
        await (await connect(url, app="demo")).start("hi")


async def test_java_takes_an_id_and_a_state_on_another_route(canned, connect):
    url, seen = await canned(session("made-up"), faults.status(204), session("s"))
    created = await (await connect(url, app="demo")).sessions.create("s", state={"k": 1})
    assert created.id == "s"
    assert calls(seen)[1:] == [("DELETE", "/made-up", b""), ("POST", "/s", {"state": {"k": 1}})]


@pytest.fixture
def paused(canned, connect):
    """A run that waits for a confirmation, and whose answers get `replies`."""
    args = {"originalFunctionCall": {"id": "A", "name": "pay", "args": {}}}
    ask = {"functionCall": {"id": "B", "name": CONFIRMATION, "args": args}}

    async def start(*replies):
        asking = json_reply([{"author": "demo", "content": {"parts": [ask]}}])
        url, seen = await canned(session("s"), asking, *replies)
        handle = await (await connect(url, app="demo", streaming=False)).start("hi")
        await handle.wait_until_waiting()
        seen.clear()
        return handle, seen

    return start


async def test_an_answer_whose_fate_is_unknown_is_never_sent_again(paused):
    handle, seen = await paused(faults.reset())
    for _ in range(2):
        with pytest.raises(AgentConnectionError):
            await handle.approve()
    assert len(seen) == 1


async def test_a_refused_answer_leaves_its_pause_open(paused):
    done = json_reply([{"author": "demo", "content": {"parts": [{"text": "Paid"}]}}])
    handle, seen = await paused(refused(401, "Unauthorized"), done)
    with pytest.raises(DefinitionError, match="payload"):
        await handle.respond({"approved": True, "days": 3})
    with pytest.raises(AgentAuthError):
        await handle.approve()
    await handle.respond({"approved": True, "reason": "fine", "payload": {"days": 3}})

    assert (await handle.wait_for_result()).text == "Paid"
    [part] = json.loads(seen[-1][1])["newMessage"]["parts"]
    response = {"confirmed": True, "hint": "fine", "payload": {"days": 3}}
    assert part == {"functionResponse": {"id": "B", "name": CONFIRMATION, "response": response}}


async def test_a_cancelled_run_takes_no_answer(paused):
    handle, seen = await paused(HELLO)
    await handle.cancel()
    with pytest.raises(NotWaitingError):
        await handle.approve()
    assert seen == []
