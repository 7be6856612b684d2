"""What `show` and `status` tell of a run's course."""

import re

import pytest

from agentkit_client import Agent, Deny, RegexGuardrail
from agentkit_client.testing import call, fail, say
from tests.support.tools import Gate, recorder


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\d [\d:]{8}", "WHEN", re.sub(r"\d+\.\d s", "T", text))


async def test_a_team_with_a_retried_model_call(cli, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    is_down = True
    clerk = make_agent(
        call("refund", order_id="42"),
        lambda _: fail("Bad key", status=401) if is_down else say("Refunded"),
        instructions="Be kind.",
        tools=[refund],
        guardrails=[RegexGuardrail(name="polite", patterns=["damn"])],
    )
    team = Agent(name=f"team_{clerk.name}", agents=[clerk], strategy="sequential")
    handle = await runtime.start(team, "Refund 42", private={"tenant": "hush-hush"})
    await handle.approve(pause=await handle.wait_until_waiting(), by="alice")
    await handle.wait_for_result(check=False)
    is_down = False
    await handle.retry()
    await handle.wait_for_result()

    shown = without_times((await cli("show", handle.execution_id)).out)
    assert re.sub(r"(?m)(\w.*)?Bad key.*$", "BAD KEY", shown) == (
        f"""\
agent {team.name}  COMPLETED  WHEN · T · 20 tokens in, 10 out
│ prompt: Refund 42
│ answer: Refunded
└── agent {clerk.name}  COMPLETED  WHEN · T · 20 tokens in, 10 out
    │ answer: Refunded
    ├── model {clerk.model}  T · 10 tokens in, 5 out
    ├── pause for a person  T
    │     ✓ refund(order_id="42") approved by alice at WHEN
    ├── tool refund(order_id="42")  T
    │     result: done 42
    ├── model call  FAILED  T
    │     BAD KEY
    ├── model {clerk.model}  attempt 2 · T · 10 tokens in, 5 out
    │     reply: Refunded
    └── guardrail polite
"""
    )
    whole = await cli("show", handle.execution_id, "--full")
    as_json = await cli("show", handle.execution_id, "--json")
    assert as_json.values[0]["steps"][0]["steps"][2]["input"] == {"order_id": "42"}
    assert "hush-hush" not in whole.out + as_json.out


@pytest.mark.stub_only
async def test_long_text_is_shortened_unless_all_is_asked_for(cli, runtime, make_agent):
    prompt = "word " * 100 + "\x1b[2J\nthe end"
    result = await runtime.run(make_agent(say("Hi")), prompt)
    short = (await cli("show", result.execution_id, COLUMNS="40")).out.splitlines()[1]
    assert (short[-1], 200 <= len(short) < 210) == ("…", True)
    whole = (await cli("show", result.execution_id, "--full", COLUMNS="40")).out
    assert "word " * 100 + "\\u001b[2J\n│     the end\n" in whole


async def test_status_says_what_cut_a_run_short(cli, runtime, make_agent):
    refund, _ = recorder()
    gate, again = Gate(), call("refund", order_id="1")
    limited = make_agent(again, again, again, tools=[refund], max_turns=2)
    team = Agent(name=f"team_{limited.name}", agents=[limited], strategy="sequential")
    stopped = make_agent(call("gate"), say("Never said"), tools=[gate.tool])
    handles = [await runtime.start(agent, "go") for agent in (team, stopped)]
    await gate.reached.wait()
    await handles[1].stop()
    gate.open()
    for handle in handles:
        await handle.wait_for_result()

    by_limit = await cli("status", handles[0].execution_id)
    assert (
        by_limit.out
        == f"COMPLETED: cut short: agent {limited.name!r} used all of its max_turns, 2\n"
    )
    [by_stop] = (await cli("status", handles[1].execution_id, "--json")).values
    assert by_stop["ok"] is False
    assert by_stop["reason"] == "cut short: the run was told to stop"


@pytest.mark.stub_only
async def test_an_open_run_shows_what_it_waits_with(cli, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    handle = await runtime.start(make_agent(call("refund", order_id="42"), tools=[refund]), "go")
    await handle.wait_until_waiting()
    shown = (await cli("show", handle.execution_id)).out
    assert shown.endswith(
        '│     asks for: refund(order_id="42")\n└── pause for a person  WAITING\n'
    )


@pytest.mark.stub_only
async def test_a_denied_call_is_not_shown_as_failed(cli, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="42"), say("Sorry"), tools=[refund])
    handle = await runtime.start(agent, "go")
    pause = await handle.wait_until_waiting()
    await handle.decide({pause.tool_calls[0].id: Deny("Too late")})
    await handle.wait_for_result()
    assert 'tool refund(order_id="42")  REFUSED' in (await cli("show", handle.execution_id)).out


@pytest.mark.on_server
async def test_a_run_in_the_servers_loop_is_shown_too(cli, runtime, make_agent):
    agent = make_agent(call("refund", order_id="42"), say("Done"), tools=recorder()[0])
    shown = (await cli("show", (await runtime.run(agent, "go")).execution_id)).out
    assert 'tool refund(order_id="42")' in shown
    assert "reply: Done" in shown
