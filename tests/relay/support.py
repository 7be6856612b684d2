import contextlib
import json

import aiohttp
from aiohttp import test_utils, web

from agentkit_client.relay import Relay

PROVIDERS = {"openai": "responses", "grok": "chat/completions", "anthropic": "messages"}


def upstreams(url):
    return [f"{provider}={url}" for provider in PROVIDERS]


def relay_for(server, url=None, **options):
    options = {"conductor": server.url, "port": 0, "shutdown_grace": 0} | options
    return Relay(upstreams(url or server.model.url), **options)


async def ask(relay, model, *, run="run", text="shown", marked=True, upstream=None, **body):
    """Call the relay as Conductor does, and give the status and the reply."""
    provider, _, name = model.partition("/")
    mark, prompt = f"[relay {run}]", [{"role": "user", "content": "Hi"}]
    if provider == "openai":
        body = {"input": prompt} | body | ({"instructions": mark + "\nBe brief."} if marked else {})
    else:
        body = {"messages": prompt} | body
    if marked and provider == "anthropic":
        body["system"] = mark + "\nBe brief."
    if marked and provider == "grok":
        system = [{"role": "system", "content": each} for each in (mark, "Be brief.")]
        body["messages"] = system + body["messages"]
    address = f"{relay.url}/runs/{run}/{run}/writer/1/{text}/prose/{upstream or provider}"
    url, headers = f"{address}/v1/{PROVIDERS[provider]}", {"Authorization": "Bearer sk-provider"}
    async with aiohttp.request("POST", url, json={"model": name, **body}, headers=headers) as reply:
        return reply.status, await reply.json()


@contextlib.asynccontextmanager
async def answering(handler):
    """A server that answers every request with `handler`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with test_utils.TestServer(app) as server:
        yield str(server.make_url("/v1"))


def events(*frames):
    named = (
        f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in frames
    )
    return "".join(named)
