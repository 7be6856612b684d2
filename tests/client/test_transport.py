import asyncio
import contextlib
import itertools
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    AgentAPIError,
    AgentAuthError,
    AgentClient,
    AgentConnectionError,
    DefinitionError,
    HttpOptions,
    RuntimeClosedError,
)
from agentkit_client.agentkit import AgentKitRuntime
from agentkit_client.testing import faults, say
from tests.support import canned
from tests.support.tools import collect


class Gatekeeper:
    """Makes the stub ask for tokens, as a commercial server does."""

    def __init__(self, stub):
        self.issued = 0
        self.valid = None
        stub.inject("token", self.issue, times=None)
        stub.inject("*", self.check, times=None)

    async def issue(self, request, handler):
        if await request.json() != {"keyId": "key", "keySecret": "hunter2"}:
            return web.json_response({"message": "Wrong key"}, status=401)
        self.issued += 1
        self.valid = f"hunter-token-{self.issued}"
        return web.json_response({"token": self.valid})

    async def check(self, request, handler):
        if request.headers.get("X-Authorization") != self.valid:
            return web.json_response({"error": "EXPIRED_TOKEN"}, status=401)
        return await handler(request)


def no_agents_app(seen):
    async def answer(request):
        seen.append(str(request.url))
        return web.json_response([])

    app = web.Application()
    app.router.add_get("/api/agent/list", answer)
    return app


async def test_calls_share_one_token_and_one_refresh(stub, caplog):
    caplog.set_level("DEBUG")
    gatekeeper = Gatekeeper(stub)
    async with AgentClient(stub.url, auth_key="key", auth_secret="hunter2") as client:
        for expected in (1, 2):
            await asyncio.gather(*(client.list_agents() for _ in range(20)))
            assert gatekeeper.issued == expected
            gatekeeper.valid = "another"
    assert "hunter" not in caplog.text + repr(client)


async def test_settings_come_from_the_environment(stub, monkeypatch):
    gatekeeper = Gatekeeper(stub)
    monkeypatch.setenv("CONDUCTOR_SERVER_URL", f"{stub.url}\r")
    monkeypatch.setenv("CONDUCTOR_AUTH_KEY", " key")
    monkeypatch.setenv("CONDUCTOR_AUTH_SECRET", "hunter2\n")
    async with AgentClient() as client:
        assert (await client.list_agents(), gatekeeper.issued) == ([], 1)


async def test_a_wrong_secret(stub):
    Gatekeeper(stub)
    async with AgentClient(stub.url, auth_key="key", auth_secret="hunter3") as client:
        with pytest.raises(AgentAuthError, match="Wrong key") as raised:
            await client.list_agents()
    assert "hunter" not in repr(raised.value)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_token_callback_is_asked_again_when_its_token_is_refused(
    stub, monkeypatch, is_async
):
    issued, valid = itertools.count(1), "Bearer token-1"

    async def check(request, handler):
        is_valid = request.headers["Authorization"] == valid
        return await (handler(request) if is_valid else faults.status(401)(request, handler))

    def token():
        return f"token-{next(issued)}\n"

    async def async_token():
        return token()

    stub.inject("*", check, times=None)
    monkeypatch.setenv("CONDUCTOR_AUTH_KEY", "left over")
    http = HttpOptions(token=async_token if is_async else token)
    async with AgentClient(stub.url, http=http) as client:
        await asyncio.gather(*(client.list_agents() for _ in range(20)))
        valid = "Bearer token-2"
        await asyncio.gather(*(client.list_agents() for _ in range(20)))
        valid = "none"
        with pytest.raises(AgentAuthError):
            await client.list_agents()
    assert next(issued) == 4


@pytest.mark.parametrize(
    ("token", "error", "message"),
    [
        (lambda: {}["token"], AgentConnectionError, "token failed with KeyError"),
        (lambda: asyncio.sleep(3600), AgentConnectionError, "token failed with TimeoutError"),
        (lambda: None, DefinitionError, "NoneType as the token"),
        (lambda: "a\nX-Admin: 1", DefinitionError, "control character"),
    ],
)
async def test_a_token_callback_that_fails(stub, token, error, message):
    async with AgentClient(stub.url, http=HttpOptions(token=token, timeout=1, retries=0)) as client:
        with pytest.raises(error, match=message):
            await client.list_agents()
    assert stub.hits.total() == 0


@pytest.mark.parametrize(
    ("login", "arguments", "options"),
    [
        ("me:pw@", {}, {"headers": {"authorization": "Bearer a"}}),
        ("me:pw@", {}, {"token": str}),
        ("", {}, {"token": str, "headers": {"Authorization": "Bearer a"}}),
        ("", {"auth_key": "key", "auth_secret": "secret"}, {"token": str}),
    ],
)
def test_two_sets_of_credentials(login, arguments, options):
    with pytest.raises(DefinitionError, match=r"keep one|either"):
        AgentClient(f"http://{login}127.0.0.1:1", **arguments, http=HttpOptions(**options))


@pytest.mark.parametrize(
    ("login", "sent"), [("me:p%40w", "bWU6cEB3"), ("me:ä", "bWU65A=="), (":€", "OuKCrA==")]
)
async def test_a_login_in_the_url(stub, login, sent):
    stub.inject("*", canned.spy(seen := []))
    async with AgentClient(stub.url.replace("//", f"//{login}@")) as client:
        await client.list_agents()
    assert (client.url, seen[0][0].headers["Authorization"]) == (stub.url, f"Basic {sent}")


@pytest.mark.parametrize(
    "options", [{"headers": {"X-Id": 7}}, {"headers": {"X-Id:": "7"}}, {"token": "a string"}]
)
def test_options_that_could_not_be_sent(options):
    with pytest.raises(DefinitionError):
        HttpOptions(**options)


def test_a_key_without_its_secret():
    with pytest.raises(DefinitionError, match="CONDUCTOR_AUTH_SECRET"):
        AgentClient("http://127.0.0.1:1", auth_key="key")


@pytest.mark.conductor_only
async def test_a_server_without_auth_ignores_a_key(server):
    async with AgentClient(server.url, auth_key="key", auth_secret="hunter2") as client:
        assert (await client.list_executions(agent_name="nobody")).total_hits == 0


@pytest.mark.parametrize(
    "form", ["http://{}", "http://{}/", "http://{}/api/", "{}", " HTTP://{}/api\n"]
)
async def test_a_url_as_people_type_it(stub, form):
    async with AgentClient(form.format(stub.url.split("/")[2])) as client:
        assert (client.url, await client.list_agents()) == (stub.url, [])


async def test_custom_headers(stub):
    seen, options = [], HttpOptions(headers={"X-Tenant": "hunter"})
    stub.inject("*", canned.spy(seen))
    async with AgentClient(stub.url, http=options) as client:
        await client.list_agents()
    assert seen[0][0].headers["X-Tenant"] == "hunter"
    assert "hunter" not in repr(options)


@pytest.mark.parametrize(("no_proxy", "proxied"), [("", 1), ("127.0.0.1", 0)])
async def test_proxy_variables(stub, monkeypatch, no_proxy, proxied):
    seen = []
    async with TestServer(no_agents_app(seen)) as proxy:
        monkeypatch.setenv("http_proxy", str(proxy.make_url("")))
        monkeypatch.setenv("no_proxy", no_proxy)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        async with AgentClient(stub.url) as client:
            await client.list_agents()
    assert seen == [f"{stub.url}/agent/list"] * proxied
    assert stub.hits["agents"] == 1 - proxied


async def test_a_private_certificate_authority():
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    site = TestServer(no_agents_app([]))
    await site.start_server(ssl=serving)
    async with site:
        url = str(site.make_url("/"))
        async with AgentClient(url, http=HttpOptions(ssl=trusting)) as client:
            assert await client.list_agents() == []
        async with AgentClient(url) as client:
            with pytest.raises(AgentConnectionError, match="certificate"):
                await client.list_agents()


@contextlib.asynccontextmanager
async def silent_peer():
    """The address of a socket that takes connections, and neither reads nor writes."""
    writers = []
    async with await asyncio.start_server(lambda _, w: writers.append(w), "127.0.0.1") as peer:
        yield f"127.0.0.1:{peer.sockets[0].getsockname()[1]}"
        for writer in writers:
            writer.close()


@pytest.mark.parametrize("call", ["request", "stream", "agentkit"])
async def test_a_silent_proxy_is_a_failure_to_connect(monkeypatch, call):
    url, http = "https://127.0.0.1:1", HttpOptions(connect_timeout=0.1, retries=0)
    async with silent_peer() as address:
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv("no_proxy", "")
        async with AgentClient(url, http=http) as client, AgentKitRuntime(url, http=http) as kit:
            calls = {
                "request": client.list_agents,
                "stream": lambda: collect(client.stream_sse("run")),
                "agentkit": lambda: kit.run("hi"),
            }
            with pytest.raises(AgentConnectionError, match="while connecting") as raised:
                await calls[call]()
    assert not raised.value.maybe_applied


async def test_a_peer_that_does_not_take_a_large_request():
    async with silent_peer() as address:
        runtime = AgentKitRuntime(address, idle_timeout=0.1, http=HttpOptions(timeout=0.1))
        async with runtime:
            with pytest.raises(AgentConnectionError, match="timed out"):
                await runtime.run("x" * 30_000_000)


@pytest.mark.parametrize("method", ["delete_agent", "resume_agent"])
@pytest.mark.parametrize("retries", [0, 3])
async def test_an_action_whose_reply_is_lost_arrives_once(stub, method, retries):
    async with AgentClient(stub.url, http=HttpOptions(retries=retries)) as client:
        await client.list_agents()  # so that the action goes over a reused connection
        stub.inject("*", faults.lost_reply())
        with pytest.raises(AgentConnectionError) as raised:
            await getattr(client, method)("it")
    assert (stub.hits.total(), raised.value.maybe_applied) == (2, True)


async def test_an_action_that_found_no_server_is_known_to_have_had_no_effect():
    async with AgentClient("127.0.0.1:1", http=HttpOptions(retries=0)) as client:
        with pytest.raises(AgentConnectionError) as raised:
            await client.delete_agent("it")
    assert not raised.value.maybe_applied


@pytest.mark.live_only
async def test_the_servers_plain_text_refusals(runtime, make_agent):
    ended = (await runtime.run(make_agent(say("ok")), "go")).execution_id
    with pytest.raises(AgentAPIError, match=f"409: Workflow {ended} .*COMPLETED"):
        await runtime.client.send_message(ended, {"a": 1})
    with pytest.raises(AgentAPIError, match=r"404: Workflow not found: nobody$"):
        await runtime.client.send_message("nobody", {"a": 1})


@pytest.mark.parametrize(
    ("status", "body", "ending"),
    [
        (409, b"It has\r\n  ended\n", "409: It has ended"),
        (400, b'{"why": "no"}', '400: {"why": "no"}'),
        (400, b"x" * 9000, f": {'x' * 500}..."),
        (400, b"\x1b[2J\xff", "400: Bad Request"),
        (404, b"404: Not Found", "404: Not Found; is this the URL of an agent server?"),
        (404, b"\n<html>Oops</html>", "404: Not Found; is this the URL of an agent server?"),
    ],
    ids=["text", "other JSON", "long", "binary", "stock", "page"],
)
async def test_an_error_body_of_no_known_shape(stub, status, body, ending):
    async def refuse(request, handler):
        return web.Response(status=status, body=body)

    stub.inject("*", refuse)
    async with AgentClient(stub.url) as client:
        with pytest.raises(AgentAPIError) as raised:
            await client.list_agents()
    assert str(raised.value).endswith(ending)


async def test_text_that_no_url_can_hold(stub):
    async with AgentClient(stub.url) as client:
        for arguments in (["\ud800"], ["run", "\ud800"]):
            with pytest.raises(DefinitionError, match="cannot be sent in a URL"):
                await client.cancel_agent(*arguments)


async def test_aclose(stub):
    async with AgentClient(stub.url) as client:
        await client.list_agents()
        await client.aclose()
        with pytest.raises(RuntimeClosedError):
            await client.list_agents()
