"""Our host in its three modes, in one process to save two slow imports."""

import asyncio

from aiohttp import web
from demo.agent import root_agent

from agentkit_client.agentkit import create_app


async def main():
    for mode in ("basic", "stream", "server"):
        runner = web.AppRunner(create_app(root_agent, mode))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"{mode} on http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Future()


asyncio.run(main())
