import pytest

from agentkit_client import tool
from agentkit_client.testing import call, say


@pytest.fixture
def doing(make_agent):
    """An agent that calls its one tool once, and answers with what it was told."""

    def make(function, **options):
        steps = call("work"), lambda request: say(request.tool_results[0])
        return make_agent(*steps, tools=tool(function, name="work", **options))

    return make
