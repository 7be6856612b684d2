"""Keys, tokens and custom headers reach the server, and nobody else."""

import asyncio
import contextlib
import ssl
import traceback
from types import SimpleNamespace

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    AgentAPIError,
    AgentClient,
    AgentConnectionError,
    DefinitionError,
    HttpOptions,
)
from agentkit_client.agentkit import AgentKitRuntime
from tests.support import canned
from tests.support.tools import collect

SECRET_HEADERS = {"Authorization": "Bearer hunter-bearer", "X-Tenant": "hunter-tenant"}


@pytest.fixture
async def secure():
    """An https server: its `url`, the `ssl` context that trusts it, and the `headers` it got."""
    authority, headers = trustme.CA(), []
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)

    async def answer(request):
        headers.append(request.headers)
        if "/stream/" in request.path:
            return web.Response(body=canned.frame(1, "done"), content_type="text/event-stream")
        replies = {"/api/token": {"token": "hunter-token"}, "/invoke": "Hello"}
        return web.json_response(replies.get(request.path, []))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    site = TestServer(app)
    await site.start_server(ssl=serving)
    async with site:
        url = str(site.make_url(""))
        yield SimpleNamespace(url=url, port=site.port, ssl=trusting, headers=headers)


@pytest.fixture
async def proxy(secure, monkeypatch):
    """A tunnel to `secure`, named by `https_proxy`: its `address`, and all the bytes it `saw`."""
    saw, tunnels = bytearray(), []

    async def pipe(source, sink):
        with contextlib.closing(sink), contextlib.suppress(ConnectionError):
            while data := await source.read(65536):
                saw.extend(data)
                sink.write(data)

    async def tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        saw.extend(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", secure.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1") as listener:
        address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("https_proxy", address)
        yield SimpleNamespace(address=address, saw=saw)
        await asyncio.gather(*tunnels)


@pytest.fixture(autouse=True)
def _no_exceptions_to_the_proxy(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


def shown(error):
    return repr(error) + "".join(traceback.format_exception(error.with_traceback(None)))


@pytest.mark.parametrize("streams", [False, True])
async def test_a_proxy_sees_no_header_of_ours(secure, proxy, streams):
    http = HttpOptions(ssl=secure.ssl, headers=SECRET_HEADERS)
    async with AgentClient(secure.url, auth_key="k", auth_secret="hunter2", http=http) as client:
        await (collect(client.stream_sse("run")) if streams else client.list_agents())
    assert proxy.saw.startswith(b"CONNECT")
    assert b"hunter" not in proxy.saw
    for_token, for_call = secure.headers
    assert all(for_token[name] == for_call[name] == sent for name, sent in SECRET_HEADERS.items())
    assert for_call["X-Authorization"] == "hunter-token"


async def test_a_proxy_does_not_see_the_agentkit_key(secure, proxy):
    http = HttpOptions(ssl=secure.ssl)
    async with AgentKitRuntime(secure.url, api_key="hunter2", http=http) as runtime:
        assert (await runtime.run("hi")).text == "Hello"
    assert proxy.saw.startswith(b"CONNECT")
    assert b"hunter" not in proxy.saw
    assert secure.headers[0]["Authorization"] == "Bearer hunter2"


@pytest.mark.parametrize("in_url", [False, True])
async def test_only_the_proxy_sees_its_own_login(secure, proxy, monkeypatch, in_url):
    if in_url:
        monkeypatch.setenv("https_proxy", f"http://me:pw@{proxy.address}")
    headers = {} if in_url else {"proxy-authorization": "Basic bWU6cHc="}
    async with AgentClient(secure.url, http=HttpOptions(ssl=secure.ssl, headers=headers)) as client:
        await client.list_agents()
    assert b"Proxy-Authorization: Basic bWU6cHc=" in proxy.saw
    assert "Proxy-Authorization" not in secure.headers[0]


async def test_a_redirect_is_named_but_not_followed(stub, secure):
    async def redirect(request, handler):
        target = secure.url.replace("//", "//me:hunter2@")
        return web.Response(status=307, headers={"Location": f"{target}/login?token=hunter3"})

    stub.inject("agents", redirect)
    http = HttpOptions(ssl=secure.ssl, headers=SECRET_HEADERS)
    async with AgentClient(stub.url, http=http) as client:
        with pytest.raises(AgentAPIError, match=f"redirected to {secure.url}/login;") as raised:
            await client.list_agents()
    assert secure.headers == []
    assert "hunter" not in shown(raised.value)


@pytest.mark.parametrize("address", ["127.0.0.1:1", "127.0.0.1:port", "[::1", "\u2100"])
@pytest.mark.parametrize("of_proxy", [False, True])
async def test_an_error_shows_no_password(monkeypatch, address, of_proxy):
    url = f"http://me:hunter2@{address}"
    if of_proxy:
        monkeypatch.setenv("http_proxy", url)
        url = "http://127.0.0.1:1"
    with pytest.raises((AgentConnectionError, DefinitionError)) as raised:
        async with AgentClient(url, http=HttpOptions(retries=0)) as client:
            await client.list_agents()
    assert "hunter" not in shown(raised.value)


@pytest.mark.parametrize(
    "reply", [web.json_response, lambda text, **k: web.Response(text=text, **k)]
)
async def test_neither_the_log_nor_an_error_quotes_a_secret(stub, caplog, reply):
    async def quote(request, handler):
        quoted = [request.headers[name] for name in ("Authorization", "X-Api-Key", "X-Session")]
        return reply(f"Refused {' and '.join(quoted)} and hunter-password", status=429)

    caplog.set_level("DEBUG", "agentkit_client.http")
    stub.inject("*", quote, times=None)
    http = HttpOptions(
        headers={"X-Api-Key": "hunter-key"},
        token=lambda: "hunter-token",
        token_header="X-Session",
        retries=1,
    )
    async with AgentClient(stub.url.replace("//", "//me:hunter-password@"), http=http) as client:
        with pytest.raises(AgentAPIError, match=r"Refused Basic \*\*\* and") as raised:
            await client.cancel_agent("run", reason="hunter's reason")
    first, retry, second = caplog.messages
    assert first.startswith(f"DELETE {stub.url}/agent/run/cancel gave 429 in ")
    assert (retry[:12], second[:6]) == ("retry 1 of 1", "DELETE")
    assert "hunter" not in caplog.text + shown(raised.value) + repr(http)
