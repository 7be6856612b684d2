"""Each example is run as it stands, with one scripted model playing all its agents."""

import runpy
from pathlib import Path

import pytest

from agentkit_client.testing import call, say

EXAMPLES = Path(__file__).parents[2] / "examples"
FOR, AGAINST = "Argue for", "Argue against"


@pytest.fixture
def play(server, monkeypatch, capsys):
    """Runs an example. `parts` maps words in an agent's instructions to its replies, in order.

    Returns what was printed, the parts in the order that they were asked, and the requests.
    """

    async def run(example, parts):
        order, replies = [], {words: list(steps) for words, steps in parts.items()}

        def reply(request):
            order.append(part := next(words for words in replies if words in request.instructions))
            step = replies[part].pop(0) if len(replies[part]) > 1 else replies[part][0]
            return say(step) if isinstance(step, str) else step

        model = server.model.add([reply])
        monkeypatch.setenv("AGENT_MODEL", model)
        monkeypatch.setenv("CONDUCTOR_SERVER_URL", server.url)
        await runpy.run_path(str(EXAMPLES / f"{example}.py"))["main"]()
        return capsys.readouterr().out, order, server.model.requests_to(model)

    return run


async def test_sequential(play):
    out, order, sent = await play(
        "teams/sequential", {"facts": ["Born in 1900"], "notes": ["Jazz!"]}
    )
    assert out == "researcher_writer: Jazz!\nresearch_pipeline: Jazz!\n"
    assert order == ["facts", "notes"] * 2
    for researcher, writer in (sent[:2], sent[2:]):
        assert researcher.prompt == "The history of jazz"
        assert writer.prompt.startswith("The history of jazz")
        assert writer.prompt.endswith("Born in 1900")


async def test_parallel(play):
    greetings = {"French": ["Bonjour"], "Spanish": ["Buenos días"], "German": ["Guten Morgen"]}
    out, order, sent = await play("teams/parallel", greetings | {"Combine": ["All three"]})
    assert out.splitlines() == [
        "french_translator: Bonjour",
        "spanish_translator: Buenos días",
        "german_translator: Guten Morgen",
        "All three",
    ]
    assert (sorted(order[:3]), order[3:]) == (["French", "German", "Spanish"], ["Combine"])
    assert [request.prompt for request in sent[:3]] == ["Good morning"] * 3
    assert all(text in sent[3].prompt for (text,) in greetings.values())


async def test_handoff(play):
    parts = {"coordinator": ["math_agent", "DONE"], "specialist": ["It is 42"], "sum": ["42"]}
    out, order, sent = await play("teams/handoff", parts)
    assert out == "dispatcher -> math_agent\nIt is 42\n"
    assert order == ["coordinator", "sum", "coordinator", "specialist"]
    assert "math_agent: Work out the sum." in sent[0].instructions
    assert sent[1].prompt.startswith("What is 6 times 7?")
    assert all(request.prompt.endswith("[math_agent]: 42") for request in sent[2:])


async def test_router(play):
    out, order, sent = await play("teams/router", {"one word": ["math"], "sum": ["42"]})
    assert (out, order) == ("42\n", ["one word", "sum"])
    assert (sent[0].instructions, sent[0].prompt) == (
        "Answer in one word: math, code or text.",
        "What is 6 times 7?",
    )
    assert sent[1].prompt.startswith("What is 6 times 7?")


async def test_swarm(play):
    support = ["That is a Billing matter", call("escalate_tool", summary="lost files"), "Sorry"]
    parts = {"support": support, "invoices": ["Billing will refund you"], "hard": ["Restored"]}
    out, order, sent = await play("teams/swarm", parts)
    assert out.splitlines() == [
        "support_agent -> billing_agent: Billing will refund you",
        "support_agent -> escalation_agent: Restored",
    ]
    assert order == ["support", "invoices", "support", "support", "hard"]
    assert "[support_agent]: That is a Billing matter" in sent[1].prompt
    assert "Ticket opened: lost files" in sent[3].tool_results[0]
    assert "The app deleted my files" in sent[4].prompt


async def test_round_robin(play):
    out, order, sent = await play("teams/round_robin", {FOR: ["Rest", "Focus"], AGAINST: ["Cost"]})
    assert out == "[optimist]: Rest\n\n[sceptic]: Cost\n\n[optimist]: Focus\n"
    assert order == [FOR, AGAINST, FOR]
    assert sent[0].prompt == "A four-day week"
    assert sent[2].prompt.index("Rest") < sent[2].prompt.index("Cost")


async def test_random(play):
    out, order, sent = await play("teams/random_turns", {FOR: ["Rest"], AGAINST: ["Cost"]})
    lines = [{FOR: "[optimist]: Rest", AGAINST: "[sceptic]: Cost"}[part] for part in order]
    assert len(lines) == 3
    assert out == "\n\n".join(lines) + "\n"
    assert all(line in sent[2].prompt for line in lines[:2])


async def test_manual(play):
    out, order, sent = await play("teams/manual", {FOR: ["Rest"], AGAINST: ["Cost"]})
    assert order == [AGAINST, FOR]
    assert sent[1].prompt == "A four-day week\n\n[sceptic]: Cost"
    assert out.startswith(
        "Who speaks next? One of: optimist, sceptic, DONE > sceptic\n[sceptic]: C"
    )
    assert out.endswith("> done\n[sceptic]: Cost\n\n[optimist]: Rest\n")


async def test_plan_execute(play):
    out, _, sent = await play("teams/plan_execute", {})
    assert sent == []
    assert out.splitlines() == [
        "get_data {'source': 'database'}",
        "analyse_data {'rows': [120, 80, 100]}",
        "summarise {'analysis': {'total': 300, 'best': 120}}",
        "Sold 300, and 120 on the best day.",
    ]


async def test_termination(play):
    verdicts = ["No", "No", "All DONE here", "DONE", "FINISHED."]
    out, order, sent = await play("teams/termination", {"slogan": ["Fresh"], "fault": verdicts})
    assert [run.count("]: ") for run in out.split("---")[:3]] == [5, 2, 4]
    assert order == ["slogan", "fault"] * 2 + ["slogan"] + ["slogan", "fault"] * 3
    assert sent[-1].prompt.count("Fresh") == 2


async def test_tools(play):
    clerk = [
        call("look_up", order_id="42"),
        call("refund", order_id="42", amount=19.5),
        call("stylist", request="Refunded."),
        "Happy to refund you",
    ]
    out, order, sent = await play("single/tools", {"refunds": clerk, "kind": ["So sorry"]})
    approving, answer = out.splitlines()
    assert approving.startswith("Approving [ToolCall(name='refund'")
    assert answer == "Happy to refund you"
    assert order == ["refunds"] * 3 + ["kind", "refunds"]
    assert sent[3].prompt == "Refunded."
    assert "So sorry" in sent[4].tool_results[2]


async def test_guardrails(play):
    out, _, sent = await play("single/guardrails", {"accounts": ["word " * 31, "Mail a@b.org"]})
    assert out.splitlines() == [
        "Mail [removed]",
        "agent 'helpdesk': guardrail 'no_cards' failed: it holds a card number",
    ]
    assert len(sent) == 2
    assert "use 30 words or fewer" in sent[1].text
