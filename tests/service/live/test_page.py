"""The page, in headless Chromium."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from agentkit_client.testing import call, say

pytestmark = pytest.mark.live_only

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
LOOK_UP = [
    'look_up_order(order_id: "42")',
    '{"item":"Espresso machine","price":249,"refunded":false}',
]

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


async def send(browser, service):
    page = await browser.new_page()
    await page.goto(service.url)
    await page.get_by_label("Request").fill("Please refund order 42")
    await page.get_by_role("button", name="Send").click()
    await expect(page.get_by_role("status")).to_have_text("Waiting for approval")
    return page


async def test_an_approval_outlives_a_reload_and_a_restart(browser, service):
    await service.start()
    page = await send(browser, service)
    steps, state = page.get_by_role("listitem"), page.get_by_role("status")

    await page.reload()
    await expect(page.locator(".pause pre")).to_have_text(['refund_order(order_id: "42")'])
    await expect(steps).to_have_text(LOOK_UP)

    await service.restart(crash=False)  # an open stream must not hold the shutdown up
    await expect(state).to_have_text("Waiting for approval")
    await page.get_by_role("button", name="Approve").click()
    refund = ['refund_order(order_id: "42")', '"Refunded 249.00"', "Your 249.00 is on its way."]
    await expect(state).to_have_text("Done")
    await expect(steps).to_have_text(LOOK_UP + refund)

    await page.reload()
    await expect(steps).to_have_text(LOOK_UP + refund)
    await expect(page.locator(".pause")).to_have_count(0)


async def test_two_tabs_and_a_model_that_writes_html(browser, service):
    html = "<img src=x onerror=alert(1)><b>42</b>"
    refunds = [call("refund_order", order_id=order) for order in (html, "\u202e34")]
    await service.start([*refunds, say("Never said")])
    page = await send(browser, service)
    other = await browser.new_page()
    await other.goto(page.url)
    await expect(other.locator(".pause pre")).to_have_text([f'refund_order(order_id: "{html}")'])

    await page.get_by_role("button", name="Approve").click()
    await expect(other.locator(".pause pre")).to_have_text([r'refund_order(order_id: "\u202e34")'])
    await other.get_by_label("Note").fill("<i>No</i>")
    await other.get_by_role("button", name="Reject").click()

    await expect(page.get_by_role("status")).to_have_text("Rejected")
    await expect(page.get_by_role("listitem").last).to_have_text("<i>No</i>")
    await expect(page.get_by_role("list")).to_contain_text(f"there is no order {html}")
    await expect(page.locator("img, b, i, .pause")).to_have_count(0)

    await page.goto(f"{service.url}/#nothing")
    await expect(page.get_by_role("alert")).to_have_text("There is no such run.")
