"""Agents with `on_server=True`, under names that the server has never seen."""

import uuid

import pytest

from agentkit_client import Agent


@pytest.fixture
def make_agent(make_agent):
    return lambda *steps, **fields: make_agent(*steps, on_server=True, **fields)


@pytest.fixture
def make_team():
    """A team with no model of its own."""

    def make(strategy, *members, **fields):
        name = f"team_{uuid.uuid4().hex[:8]}"
        return Agent(name=name, strategy=strategy, agents=members, on_server=True, **fields)

    return make


@pytest.fixture
def sent(server):
    """What the model of an agent, or of a guardrail, was sent."""
    return lambda owner: server.model.requests_to(owner.model)


@pytest.fixture
def call_order(server):
    """Which of some agents' models were called, in order."""

    def order(*agents):
        by_model = {agent.model.removeprefix("openai/"): agent for agent in agents}
        return [by_model[each.model] for each in server.model.requests if each.model in by_model]

    return order
