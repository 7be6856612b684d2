"""The page, in headless Chromium."""

import os
import re
import shutil

import anyio
import pytest
from agentkit_client.relay import Relay
from playwright.async_api import async_playwright, expect

from agentkit_client.testing import call, reply, say
from tests.service.conftest import REFUND

pytestmark = pytest.mark.live_only

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
LOOK_UP = ["Please refund order 42", 'look_up_order(order_id: "42")', re.compile("Espresso")]
ASKED = 'refund_order(amount: 249, order_id: "42")'

expect.set_options(timeout=60_000)


@pytest.fixture
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.fail("this test needs Chromium: apt-get install chromium", pytrace=False)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


async def visit(browser, url):
    page = await browser.new_page()
    await page.goto(url)
    return page


async def send(page, message="Please refund order 42"):
    await page.get_by_label("Message").fill(message)
    await page.get_by_role("button", name="Send").click()


async def test_a_chat_streams_and_outlives_a_reload_and_a_restart(browser, server, service):
    go_on = anyio.Event()

    async def pace(piece):
        if piece == 2:
            await go_on.wait()

    steps = [*REFUND[:2], reply("It is on its way.", pace=pace), say("Order 42")]
    async with Relay([f"openai={server.model.url}"], conductor=server.url, port=0) as relay:
        await service.start(steps, relay.url)
        page = await visit(browser, service.url)
        shown, state = page.get_by_role("listitem"), page.get_by_role("status")
        await send(page)
        await expect(state).to_have_text("Waiting for approval")

        await page.reload()
        await expect(page.locator(".pause pre")).to_have_text([ASKED])
        await expect(shown).to_have_text(LOOK_UP)

        await service.restart(crash=False)  # an open stream must not hold the shutdown up
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".draft")).to_have_text("It is")
        go_on.set()
        first_turn = [*LOOK_UP, ASKED, '"Refunded 249.00"', "It is on its way."]
        await expect(shown).to_have_text(first_turn)

        await service.restart(crash=True)
        await page.reload()
        await send(page, "Which order was that?")
        await expect(shown).to_have_text([*first_turn, "Which order was that?", "Order 42"])
    assert ("assistant", "It is on its way.") in server.model.requests_to(service.model)[
        -1
    ].messages

    other_shop = await visit(browser, page.url.replace("/#", "/?shop=books#"))
    await expect(other_shop.get_by_role("button", name="Send")).to_be_enabled()
    await expect(other_shop.get_by_role("listitem")).to_have_count(0)


async def test_the_inbox_edits_and_denies_and_shows_html_as_text(browser, server, service):
    html = "<img src=x onerror=alert(1)><b>\u202e42</b>"
    refunds = [call("refund_order", order_id=order, amount=60) for order in ("42", html)]
    await service.start([refunds, say("<i>Partly</i>")])
    chat = await visit(browser, f"{service.url}/?shop=books")
    await send(chat)
    inbox = await visit(browser, f"{service.url}/inbox?shop=books")
    await expect(inbox.locator(".pause pre").last).to_contain_text(r"<b>\u202e42</b>")
    other_shop = await visit(browser, f"{service.url}/inbox")
    await expect(other_shop.get_by_role("status")).to_contain_text("waiting")
    await expect(other_shop.get_by_text("amount: 60")).to_have_count(0)

    approve = inbox.get_by_role("button", name="Approve").first
    await inbox.get_by_label("Note").last.fill("No such order")
    await inbox.get_by_role("button", name="Deny").last.click()
    await inbox.get_by_label("Arguments").first.fill('{"order_id": "42", "amount": "lots"}')
    await approve.click()
    await expect(inbox.get_by_role("alert")).to_contain_text("amount")
    await inbox.get_by_label("Arguments").first.fill('{"order_id": "42", "amount": 25}')
    await approve.click()

    await expect(chat.get_by_role("listitem").last).to_have_text("<i>Partly</i>")
    await expect(chat.get_by_role("list")).to_contain_text("Refunded 25.00")
    await expect(inbox.get_by_role("status")).to_have_text("0 waiting")
    for page in (chat, inbox):
        await expect(page.locator("img, b, i, .pause")).to_have_count(0)
    assert "No such order" in server.model.requests_to(service.model)[-1].text
