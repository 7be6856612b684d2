"""The pages on MCP servers and on blocking code."""

import pytest

from agentkit_client.testing import call

pytestmark = pytest.mark.live_only


async def test_mcp(play_apart):
    page = await play_apart("services.md", {"milk": [call("add_note", text="Milk"), "Noted"]})
    assert page.printed == ["Saved: Milk"]


async def test_blocking(play_apart):
    replies = {"order 42": [call("refund", order_id="42"), "Refunded"]}
    page = await play_apart("blocking.md", replies, typed="y\n")
    assert page.printed == ["Approve refund(order_id='42')? [y/n] Refunded", "Hello", "Hello"]
