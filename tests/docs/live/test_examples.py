"""The pages whose code needs other libraries, and the real server."""

import pytest

from agentkit_client.testing import call

pytestmark = pytest.mark.live_only

NO_VENDORS = {
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENAI_API_KEY": "scripted",
}


async def test_services(play_apart):
    page = await play_apart("services.md", {"milk": [call("add_note", text="Milk"), "Noted"]})
    assert page.printed == ["Saved: Milk"]


async def test_frameworks(play_apart, server, monkeypatch):
    for name, value in (NO_VENDORS | {"OPENAI_BASE_URL": server.model.url}).items():
        monkeypatch.setenv(name, value)
    replies = {
        "order 42": [call("refund", order_id="42"), "Refunded"],
        "Oslo?": [call("weather", city="Oslo"), "Clear"],
        "Send 5": [call("transfer", amount=5), "Sent"],
        "Teh end": ["The end"],
    }
    page = await play_apart("frameworks.md", replies)  # the libraries keep clients for good
    assert page.printed == ["Ada sent 5", "Refunded", "Clear", "Clear", "On bees", "The end"]
    assert "sky" in page.sent[-1].tool_results[0]  # the raw config prints nothing
