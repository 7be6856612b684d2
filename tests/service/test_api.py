"""The service's routes, as any HTTP client uses them."""

import json

import aiohttp
import pytest

from agentkit_client.testing import faults, say


async def post(service, path, **body):
    async with aiohttp.request("POST", service.url + path, json=body) as reply:
        return reply.status, await reply.json(content_type=None)


async def events(service, run, until):
    seen = []
    async with aiohttp.request("GET", f"{service.url}{run}/events") as reply:
        async for line in reply.content:
            if line.startswith(b"data:"):
                seen.append(json.loads(line.removeprefix(b"data:")))
                if seen[-1]["type"] == until:
                    return seen
    raise AssertionError(f"the stream ended without {until}: {seen}")


async def paused_run(service):
    await service.start()
    _, started = await post(service, "/runs", prompt="Please refund order 42")
    run = f"/runs/{started['run_id']}"
    return run, (await events(service, run, until="waiting"))[-1]["pause"]["id"]


async def test_a_pending_approval_is_answered_after_a_crash(service):
    run, pause_id = await paused_run(service)
    await service.restart(crash=True)

    answer = {"pause_id": pause_id, "approved": True}
    assert await post(service, f"{run}/answers", **answer) == (204, None)
    seen = await events(service, run, until="done")
    assert [event["result"] for event in seen if event["type"] == "tool_result"] == [
        {"item": "Espresso machine", "price": 249.0, "refunded": 0},
        "Refunded 249.00",
    ]
    assert seen[-1]["result"]["text"] == "Your 249.00 is on its way."
    assert (await post(service, f"{run}/answers", **answer))[0] == 409


async def test_bad_requests_leave_the_pause_open(service, runtime, make_agent):
    run, pause_id = await paused_run(service)
    foreign = await runtime.run(make_agent(say("Not for this service")), "go")

    assert await post(service, "/runs", prompt=" ") == (422, {"detail": "the prompt is blank"})
    for path, changes, status in [
        (run, {"approved": "no"}, 422),
        (run, {"pause_id": ""}, 409),
        ("/runs/nothing", {}, 404),
        (f"/runs/{foreign.execution_id}", {}, 404),
    ]:
        answer = {"pause_id": pause_id, "approved": True} | changes
        assert (await post(service, f"{path}/answers", **answer))[0] == status
    answer = {"pause_id": pause_id, "approved": True}
    assert (await post(service, f"{run}/answers?shop=books", **answer))[0] == 404
    assert (await events(service, run, until="waiting"))[-1]["pause"]["id"] == pause_id
    await (await runtime.attach(run.removeprefix("/runs/"))).cancel()


@pytest.mark.stub_only
async def test_a_failing_conductor_is_a_bad_gateway(server, service):
    await service.start()
    server.inject("start", faults.status(500))
    assert (await post(service, "/runs", prompt="Hello"))[0] == 502
