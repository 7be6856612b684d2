"""The least that could work: start, stream, fetch the result. It handles no error."""

import asyncio
import contextlib
from types import SimpleNamespace

import aiohttp
import msgspec


@contextlib.asynccontextmanager
async def connect(url, tools):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    config = {"name": "bench_floor", "model": "openai/bench", "instructions": "Answer."}
    config["tools"] = [{"name": each.__name__, "inputSchema": schema} for each in tools]
    closing = False

    async def fetch(method, path, body=None):
        data, headers = body and msgspec.json.encode(body), {"Content-Type": "application/json"}
        async with session.request(method, url + path, data=data, headers=headers) as reply:
            return await reply.read()

    async def follow(prompt):
        started = await fetch("POST", "/agent/start", {"agentConfig": config, "prompt": prompt})
        execution_id, count, rest = msgspec.json.decode(started)["executionId"], 0, b""
        async with session.get(f"{url}/agent/stream/{execution_id}") as reply:
            while True:
                *lines, rest = (rest + await reply.content.readany()).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        if msgspec.json.decode(line[5:])["type"] == "done":
                            return execution_id, count
                        count += 1

    async def run(prompt):
        execution_id, _ = await follow(prompt)
        record = msgspec.json.decode(await fetch("GET", f"/agent/execution/{execution_id}"))
        return record["output"]["result"]

    async def stream(prompt):
        return (await follow(prompt))[1]

    async def serve(function):
        while not closing:
            polled = await fetch("GET", f"/tasks/poll/batch/{function.__name__}?timeout=500")
            for task in msgspec.json.decode(polled):
                update = {key: task[key] for key in ("taskId", "workflowInstanceId")}
                output = {"result": function(task["inputData"]["text"])}
                await fetch(
                    "POST", "/tasks", update | {"status": "COMPLETED", "outputData": output}
                )

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        workers = asyncio.gather(*map(serve, tools))
        yield SimpleNamespace(run=run, stream=stream)
        closing = True
        await workers
