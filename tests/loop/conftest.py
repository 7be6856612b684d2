import uuid

import pytest

from agentkit_client import Agent


@pytest.fixture
def sent(server):
    return lambda agent: server.model.requests_to(agent.model)


@pytest.fixture(params=["openai", "grok", "anthropic"])
def make_for_provider(request, server):
    """As `make_agent`, for each of the three request formats."""

    def make(*steps, **fields):
        model = server.model.add(steps, provider=request.param)
        return Agent(name=f"agent_{uuid.uuid4().hex[:8]}", model=model, **fields)

    return make


@pytest.fixture
def make_team():
    def make(strategy, *members, **fields):
        name = f"team_{uuid.uuid4().hex[:8]}"
        return Agent(name=name, strategy=strategy, agents=members, **fields)

    return make
