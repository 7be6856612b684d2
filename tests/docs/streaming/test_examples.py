import pytest

from tests.relay.support import relay_for


@pytest.mark.live_only
async def test_streaming(server, play, monkeypatch):
    async with relay_for(server) as relay:
        monkeypatch.setenv("AGENTKIT_RELAY_URL", relay.url)
        page = await play("streaming.md", {"tea": ["Steam over the cup"]})
    assert page.printed == ["Steam over the cup"] * 2
    assert [request.body["stream"] for request in page.sent] == [True, True]
