import pytest
from aiohttp import web

from agentkit_client.ui import AgUi, VercelUi

PROTOCOLS = {"ag-ui": AgUi, "vercel": VercelUi}


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
async def serve(runtime, protocol):
    """Serves one conversation with an agent on aiohttp, and gives the URL of its route."""
    runners = []

    async def start(agent, **settings):
        def front_end():
            return PROTOCOLS[protocol](runtime.conversation(agent, "ada/c"), **settings)

        def sent(response):
            return web.Response(
                body=response.body, status=response.status, headers=response.headers
            )

        async def post(request):
            return sent(await front_end().post(await request.json()))

        async def join(request):
            return sent(await front_end().join())

        async def history(request):
            return web.json_response(await front_end().history())

        app = web.Application()
        app.router.add_post("/chat", post)
        app.router.add_get("/chat/c/stream", join)
        app.router.add_get("/chat/c/history", history)
        runners.append(runner := web.AppRunner(app, shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}/chat"

    yield start
    for runner in runners:
        await runner.cleanup()
