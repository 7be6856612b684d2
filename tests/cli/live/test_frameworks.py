"""`module:attribute` may be another framework's agent."""

import uuid

import pytest

pytestmark = pytest.mark.live_only

SHOUTER = """
from langchain_core.runnables import RunnableLambda
from agentkit_client.frameworks import Passthrough

shouter = Passthrough(RunnableLambda(lambda text: text.upper()), name={name!r})
"""

OPENAI_TEAM = """
from agents import Agent, function_tool

@function_tool(needs_approval=True)
def refund(order_id: str) -> str: ...

billing = Agent(name="billing", model="gpt-4o", tools=[refund])
triage = Agent(name="triage", model="gpt-4o", handoffs=[billing])
"""


async def test_a_langchain_runnable_is_run_and_drawn(cli):
    name = f"shouter_{uuid.uuid4().hex[:8]}"
    (cli.folder / "chain.py").write_text(SHOUTER.format(name=name))
    done = await cli("run", "chain:shouter", "hello")
    assert (done.code, done.out) == (0, "HELLO\n")
    assert (await cli("plan", "chain:shouter")).out == f"{name}\n"


async def test_an_openai_team_is_drawn_with_its_approvals(cli):
    (cli.folder / "team.py").write_text(OPENAI_TEAM)
    drawn = (await cli("plan", "team:triage", OPENAI_AGENTS_DISABLE_TRACING="1")).out
    assert drawn.splitlines() == [
        "triage  swarm",
        "├── triage_lead  openai/gpt-4o · hands off to billing",
        "└── billing  openai/gpt-4o",
        "    └── tool refund  needs approval",
    ]
