"""`plan`, which needs no server for an `Agent`."""

import pytest

TEAM = """
from agentkit_client import Agent, OnTextMention, RegexGuardrail, tool

M = "openai/m"

@tool(approval_required=True)
def refund(order_id: str) -> str: ...

def by_topic(prompt): ...

odd = RegexGuardrail(["x"], name='[red]"]-->x<b>`_`#1;', on_fail="raise")
billing = Agent(name="billing", model=M, tools=[refund, Agent(name="auditor", model=M)])
triage = Agent(name="triage", model=M, handoffs=[OnTextMention("bill", "billing")])
floor = Agent(name="floor", model=M, strategy="swarm", agents=[triage, billing])
press = Agent(name="draft", model=M) >> Agent(name="end", model=M, guardrails=[odd])
desk = Agent(name="desk", model=M, strategy="router", router=by_topic, agents=[floor, press])
"""


@pytest.fixture
def plan(offline):
    (offline.folder / "team.py").write_text(TEAM)
    return lambda *args: offline("plan", *args)


async def test_a_tree(plan):
    assert (await plan("team:desk")).out.splitlines() == [
        "desk  router · openai/m",
        "├── router by_topic",
        "├── floor  swarm · openai/m",
        "│   ├── triage  openai/m · hands off to billing",
        "│   └── billing  openai/m",
        "│       ├── tool refund  needs approval",
        "│       └── tool auditor  openai/m",
        "└── draft_end  sequential · openai/m",
        "    ├── draft  openai/m",
        '    └── end  openai/m · guarded by [red]"]-->x<b>`_`#1;',
    ]


async def test_a_flowchart_keeps_names_as_text(plan):
    header, *statements = (await plan("team:desk", "--mermaid")).out.split("\n    ")
    escaped = "#91;red#93;#34;#93;--#62;x#60;b#62;#96;#95;#96;#35;1#59;"
    assert header == "flowchart TD"
    assert set(statements) >= {
        "n -.->|router| n_0",
        'n_1_1_0(["refund<br>needs approval"])',
        "n_1_0 -.->|hands off| n_1_1",
        "n_2 --> n_2_0",
        "n_2_0 -->|then| n_2_1",
        f'n_2_1["end<br>openai/m<br>guarded by {escaped}"]',
    }


async def test_json(plan):
    [billing] = (await plan("team:billing", "--json")).values
    assert billing["children"][0] == {
        "name": "refund",
        "role": "tool",
        "model": None,
        "strategy": None,
        "approval_required": True,
        "guardrails": [],
        "hands_off_to": [],
        "children": [],
    }
