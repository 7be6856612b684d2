import pytest

from agentkit_client.testing import fail, say


@pytest.mark.stub_only
async def test_operations(server, play):
    def down_until_retried(request):
        return say("A quiet day") if server.hits["workflows"] else fail("Bad key", status=401)

    listed, *rest = (await play("operations.md", {"the day": [down_until_retried]})).printed
    assert " FAILED " in listed
    assert rest == ["A quiet day", "daily 0 0 9 * * MON-FRI True"]
