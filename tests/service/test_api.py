"""The service's routes, as any HTTP client uses them."""

import base64
import json

import aiohttp

from agentkit_client.testing import call, say
from tests.service.conftest import PASSWORD

CHAT = "/shops/beans/chats/1"


def login(password=PASSWORD):
    return {"Authorization": f"Basic {base64.b64encode(f'Søren:{password}'.encode()).decode()}"}


async def ask(service, path, body=None, headers=None):
    method = "GET" if body is None else "POST"
    async with aiohttp.request(method, service.url + path, json=body, headers=headers) as reply:
        return reply.status, await reply.text()


def run_input(**fields):
    message = {"id": "m", "role": "user", "content": "Please refund order 42"}
    return {"threadId": "1", "runId": "r", "messages": [message]} | fields


async def paused_run(service):
    """The route that answers its pause, and the id of its call."""
    await service.start()
    async with aiohttp.request("POST", service.url + CHAT, json=run_input()) as reply:
        while b'"waiting"' not in await anext(aiter(reply.content)):
            pass
    cards = []
    while not cards:  # Conductor lists a pause a moment after its run shows it
        cards = json.loads((await ask(service, "/staff/beans/cards", headers=login()))[1])
    pause = cards[0]["pause"]
    return f"/runs/{pause['root_id']}/pauses/{pause['id']}", pause["tool_calls"][0]["id"]


async def test_a_pending_approval_is_answered_after_a_crash(service):
    route, call_id = await paused_run(service)
    await service.restart(crash=True)

    answer = f"/staff/beans{route}", {call_id: {"approved": True}}, login()
    assert await ask(service, *answer) == (204, "")
    assert "Your 249.00 is on its way." in (await ask(service, CHAT))[1]
    assert (await ask(service, *answer))[0] == 409
    assert service.paid == [249]


async def test_only_the_staff_can_answer_and_only_in_the_runs_shop(service):
    route, call_id = await paused_run(service)
    verdict = {"interruptId": f"{call_id}/approval", "status": "resolved"}
    resume = [verdict | {"payload": {"approved": True}}]

    assert (await ask(service, CHAT, run_input(resume=resume)))[0] == 403
    for shop, approved, headers, status in [
        ("beans", True, None, 401),
        ("beans", True, login("a guess"), 401),
        ("books", True, login(), 404),
        ("beans", "no", login(), 422),
    ]:
        body = {call_id: {"approved": approved}}
        assert (await ask(service, f"/staff/{shop}{route}", body, headers))[0] == status
    assert (await ask(service, "/staff/beans/cards"))[0] == 401
    assert await ask(service, "/staff/books/cards", headers=login()) == (200, "[]")
    assert await ask(service, "/shops/bens/") == (
        404,
        "There is no shop 'bens'. The shops are beans, books.",
    )
    assert service.paid == []


async def test_small_refunds_do_not_add_up_to_a_large_one(service):
    await service.start([[call("refund_order", order_id="42", amount=20)] * 3, say("Done.")])

    await ask(service, CHAT, run_input())

    assert service.paid == [20]
