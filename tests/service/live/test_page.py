"""The pages, in headless Chromium."""

import os
import re
import shutil

import anyio
import pytest
from playwright.async_api import async_playwright, expect

from agentkit_client.testing import call, fail, reply, say
from tests.service.conftest import PASSWORD, REFUND

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
ASKED = ["Please refund order 42", "Looking up the order", "Asking for a refund"]
WAITING = "Waiting for a member of staff"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.fail("this test needs Chromium: apt-get install chromium", pytrace=False)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
async def visit(browser, service):
    """Opens a tab in the browser of a customer with a phone, or of a named member of staff."""
    contexts = {}

    async def open_tab(path="/shops/beans/", name=None):
        if name not in contexts:
            staff = {"http_credentials": {"username": name, "password": PASSWORD}}
            phone = {"viewport": {"width": 360, "height": 560}}
            contexts[name] = await browser.new_context(**(staff if name else phone))
        page = await contexts[name].new_page()
        await page.goto(service.url + path.removeprefix(service.url))
        return page

    yield open_tab
    for context in contexts.values():
        await context.close()


async def send(page, message="Please refund order 42"):
    await page.get_by_label("Message").fill(message)
    await page.get_by_role("button", name="Send").click()


async def decide(card, *choices):
    for index, choice in enumerate(choices):
        await card.get_by_label(choice).nth(index).check()
    await card.get_by_role("button", name="Decide").click()


async def test_a_chat_streams_and_outlives_a_reload_and_a_restart(visit, service):
    go_on = anyio.Event()

    async def pace(piece):
        if piece == 2:
            await go_on.wait()

    await service.start([*REFUND[:2], reply("It is on its way.", pace=pace), say("Order 42")])
    page = await visit()
    shown = page.get_by_role("listitem")
    await send(page)
    await expect(shown).to_have_text([*ASKED, WAITING])
    await page.reload()
    await expect(shown).to_have_text([*ASKED, WAITING])
    await expect(page.locator("input, button:visible")).to_have_count(2)  # nothing to approve with

    await service.restart(crash=False)  # an open stream must not hold the shutdown up
    card = (await visit("/staff/beans/", "Grace")).locator(".card")
    await expect(card).to_contain_text("Please refund order 42")
    await expect(card).to_contain_text("Espresso machine, bought for 249.00, with 0.00 refunded.")
    await decide(card, "Approve")
    await expect(shown).to_have_text([*ASKED, "It is"])
    go_on.set()
    await expect(card).to_contain_text("approved by Grace: Refunded 249.00")
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()

    await service.restart(crash=True)
    second_tab = await visit(page.url)
    await send(page, "Which order?")
    for each in (page, second_tab):
        whole = [*ASKED, "It is on its way.", "Which order?", "Order 42"]
        await expect(each.get_by_role("listitem")).to_have_text(whole)
    other_shop = await visit(page.url.replace("beans", "books"))
    await expect(other_shop.get_by_role("button", name="Send")).to_be_enabled()
    await expect(other_shop.get_by_role("listitem")).to_have_count(0)


async def test_a_card_sends_what_is_on_screen_and_shows_html_as_text(visit, server, service):
    html = "<img src=x onerror=alert(1)><b>\u202e42</b>"
    refunds = [call("refund_order", order_id=order, amount=40) for order in ("42", html)]
    await service.start([refunds, say("<i>Partly</i>")])
    chat = await visit("/shops/books/")
    await send(chat, html)
    inbox = await visit("/staff/books/", "Grace")
    card, amount = inbox.locator(".card"), inbox.get_by_label("amount").first
    await expect(inbox.get_by_label("order id").last).to_have_value(
        html.replace("\u202e", "<U+202e>")
    )

    await inbox.get_by_label("Note").last.fill("No such order")
    await amount.fill("-1")
    await decide(card, "Approve", "Deny")
    await expect(inbox.locator("input:user-invalid")).to_be_focused()
    await amount.fill("21")
    await card.get_by_role("button", name="Decide").click()

    await expect(chat.get_by_role("listitem").last).to_have_text("<i>Partly</i>")
    await expect(card.locator("section output")).to_have_text(
        ["approved by Grace: Refunded 21.00", "denied by Grace"]
    )
    for page in (chat, inbox):
        await expect(page.locator("img, b, i")).to_have_count(0)
    assert service.paid == [21]
    assert "No such order" in server.model.requests_to(service.model)[-1].text

    await inbox.get_by_role("link", name="Beans").click()
    await expect(inbox.get_by_role("heading", level=1)).to_have_text("Beans approvals")
    await inbox.go_back()
    await expect(inbox.get_by_role("heading", level=1)).to_have_text("Books approvals")


async def test_a_card_that_a_colleague_answers_stays_with_its_failure(visit, service):
    await service.start([call("refund_order", order_id="42", amount=300), say("Sorry.")])
    mine, theirs = await visit("/staff/beans/", "Grace"), await visit("/staff/beans/", "Alan")
    for count in (1, 2):
        await send(await visit())
        await expect(mine.locator(".card")).to_have_count(count)
    buttons = mine.get_by_role("button", name="Decide")
    places = [await each.bounding_box() for each in await buttons.all()]

    await decide(theirs.locator(".card").first, "Approve")

    failure = "approved by Alan, but it failed: .*more than is left of the price"
    await expect(mine.locator(".card").first).to_contain_text(re.compile(failure))
    await expect(buttons.first).to_be_disabled()
    assert [await each.bounding_box() for each in await buttons.all()] == places
    assert service.paid == []


async def test_a_message_whose_reply_is_lost_pays_once(visit, service):
    await service.start([call("refund_order", order_id="43", amount=5), say("Paid.")])
    page = await visit()
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    await page.route("**/chats/*", lose_the_reply, times=1)
    await send(page, "Five, please")

    shown = ["Five, please", "Asking for a refund", "Paid."]
    await expect(page.get_by_role("listitem")).to_have_text(shown)
    assert service.paid == [5]


async def test_failures_are_plain_and_the_newest_text_is_in_view(visit, service):
    long_answer = say("A line.\n" * 60, cut_short=True)
    await service.start([fail("bad key sk-123 at 10.0.0.7", status=401), long_answer])
    page = await visit()
    shown = page.get_by_role("listitem")
    await send(page, "Hello")
    await expect(shown).to_have_text(["Hello", "The assistant could not answer. Please try again."])

    await page.get_by_role("button", name="Try again").click()

    for _ in ("as it comes", "after a reload"):
        await expect(shown).to_have_count(3)
        await expect(shown.last).to_contain_text("The answer was cut short")
        await expect(shown.last).to_be_in_viewport(ratio=0.9)
        await page.reload()
