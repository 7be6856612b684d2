import asyncio
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import (
    AgentAuthError,
    AgentClient,
    AgentConnectionError,
    DefinitionError,
    HttpOptions,
)
from tests.support import canned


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


def test_a_key_without_its_secret():
    with pytest.raises(DefinitionError, match="CONDUCTOR_AUTH_SECRET"):
        AgentClient("http://127.0.0.1:1", auth_key="key")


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
