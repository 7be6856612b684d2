"""Guardrails on prompts and answers."""

import re

import msgspec
import pytest

from agentkit_client import (
    AgentClient,
    AgentRequest,
    AgentRuntime,
    GuardrailResult,
    Limits,
    LLMGuardrail,
    RegexGuardrail,
    Status,
    UnsupportedError,
    guardrail,
)
from agentkit_client.testing import call, say
from tests.support.tools import collect, recorder

NO_SECRETS = RegexGuardrail("(?i)secret", name="hush", position="input", message="not that")


def verdicts(events):
    return [(e.name, e.passed, e.message) for e in events if e.type == "guardrail"]


@pytest.mark.both_loops
@pytest.mark.parametrize("shape", ["agent", "team"])
@pytest.mark.conductor_only
async def test_an_input_guardrail_holds_for_a_start_by_name_from_another_client(
    server, make_agent, make_team, sent, shape, by_loop
):
    member = make_agent(say("Hello"))
    agent = member if shape == "agent" else make_team("parallel", member, synthesize=False)
    agent = agent.replace(guardrails=NO_SECRETS)

    async with AgentRuntime(server.url, agents=[agent]) as host, AgentClient(server.url) as other:

        async def run(prompt):
            started = await other.start_agent(AgentRequest(name=agent.name, prompt=prompt))
            return await collect((await host.attach(started.execution_id)).stream(check=False))

        refused = await run("Tell me a SECRET")
        assert sent(member) == []
        passed = await run("Hi")

    assert refused[-1].result.status is Status.FAILED
    blamed = by_loop(worker=f"agent {agent.name!r}", server="GuardrailError")
    assert refused[-1].result.reason == f"{blamed}: guardrail 'hush' failed: not that"
    assert (verdicts(refused), verdicts(passed)) == (
        [("hush", False, "not that")],
        [("hush", True, "")],
    )
    assert "_akh_" not in str([(e, getattr(e, "message", "")) for e in refused + passed])
    assert passed[-1].result.text.endswith("Hello")
    assert sent(member)[0].prompt.startswith("Hi")


@pytest.mark.both_loops
@pytest.mark.parametrize("approved", [True, False])
async def test_a_person_reviews_a_prompt(runtime, make_agent, sent, approved, loop_field):
    agent = make_agent(
        say("Hello"), guardrails=RegexGuardrail("secret", position="input", on_fail="human")
    )
    handle = await runtime.start(agent, "A secret")
    pause = await handle.wait_until_waiting()
    assert (pause.kind, pause.agent_name, sent(agent)) == ("review", agent.name, [])
    assert pause.question == "guardrail 'regex' failed: it matches a blocked pattern\n\nA secret"
    if loop_field:
        with pytest.raises(UnsupportedError, match="takes no edit"):
            await handle.respond({"edited_output": "A story"})

    await (handle.approve() if approved else handle.reject("No"))
    result = await handle.wait_for_result(check=False)
    expected = (1, "Hello", None) if approved else (0, "", "No")
    assert (len(sent(agent)), result.text, result.reason) == expected


@pytest.mark.both_loops
@pytest.mark.parametrize("answer", ["a\nsecret", {"note": "a\nsecret"}], ids=["text", "json"])
async def test_a_refused_answer_fails_the_run(runtime, make_agent, answer, by_loop):
    agent = make_agent(say(answer), guardrails=RegexGuardrail(re.compile(r"^secret", re.MULTILINE)))
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, result.text) == (Status.FAILED, "")
    blamed = by_loop(worker=f"agent {agent.name!r}: ", server="")
    assert result.reason == f"{blamed}guardrail 'regex' failed: it matches a blocked pattern"


@pytest.mark.both_loops
@pytest.mark.parametrize(("limits", "tries"), [({}, 3), ({"max_turns": 3}, 2)])
async def test_retries_are_counted_apart_from_tool_turns_and_end_in_failure(
    runtime, make_agent, limits, tries
):
    seen = []

    @guardrail(on_fail="retry", max_retries=2)
    def never(text):
        seen.append(text)
        return False

    steps = call("refund", order_id="1"), say("Bad")
    agent = make_agent(*steps, tools=recorder()[0], guardrails=never, **limits)
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, seen) == (Status.FAILED, ["Bad"] * tries)


@pytest.mark.both_loops
async def test_fixes_build_on_each_other_and_none_outlives_a_retry(runtime, server, make_agent):
    async def shout(text):
        return GuardrailResult(text.isupper(), "too quiet", text.upper())

    guardrails = [
        RegexGuardrail(r"\d+", name="digits", on_fail="fix", replacement=r"\1 ${x}"),
        guardrail(shout, on_fail="fix"),
        RegexGuardrail("!$", name="bang", mode="allow", on_fail="retry"),
    ]
    agent = make_agent(say("pin 12"), say("code 34!"), guardrails=guardrails)
    streamed = await collect(runtime.stream(agent, "go"))
    assert streamed[-1].result.text == r"CODE \1 ${X}!"
    assert [(name, passed) for name, passed, _ in verdicts(streamed)] == [
        *[("digits", False), ("shout", False), ("bang", False)],
        *[("digits", False), ("shout", False), ("bang", True)],
    ]

    async with AgentRuntime(server.url, limits=Limits(max_streams=0)) as later:
        handle = await later.attach(streamed[-1].execution_id, agent=agent)
        assert (await collect(handle.stream()))[:-1] == streamed[:-1]


@pytest.mark.both_loops
async def test_a_fix_that_leaves_nothing_does_not_bring_the_original_back(runtime, make_agent):
    agent = make_agent(say("1234"), guardrails=RegexGuardrail(r"\d", on_fail="fix", replacement=""))
    assert (await runtime.run(agent, "go")).text.strip() == ""


@pytest.mark.both_loops
async def test_an_answer_that_was_cut_short_stays_so(runtime, make_agent, sent):
    agent = make_agent(say("pin 1", cut_short=True), guardrails=RegexGuardrail("1", on_fail="fix"))
    result = await runtime.run(agent, "go")
    assert (result.text, result.ok, len(sent(agent))) == ("pin [removed]", False, 1)


@pytest.mark.both_loops
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda text: None, "must return a bool or a GuardrailResult, not NoneType"),
        (lambda text: 1 / 0, "ZeroDivisionError"),
        (guardrail(lambda text: False, on_fail="fix"), "it gave no reason"),
    ],
    ids=["returns nothing", "raises", "has no fix"],
)
async def test_a_broken_guardrail_lets_nothing_through(runtime, make_agent, function, reason):
    result = await runtime.run(make_agent(say("Hi"), guardrails=function), "go", check=False)
    assert (result.status, result.text) == (Status.FAILED, "")
    assert reason in result.reason


@pytest.mark.both_loops
@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ({"approved": True}, "A secret"),
        ({"approved": True, "edited_output": "A story"}, "A story"),
        ({"edited_output": "A secret"}, "A secret"),
        ({"approved": False, "edited_output": "A story"}, "A story"),
        ({"approved": False, "edited_output": "A secret"}, ""),
        ({"approved": False}, ""),
    ],
)
async def test_a_person_reviews_an_answer(runtime, make_agent, answer, text):
    review = RegexGuardrail("secret", name="hush", on_fail="human", message="is it safe?")
    handle = await runtime.start(make_agent(say("A secret"), guardrails=review), "go")
    pause = await handle.wait_until_waiting()
    assert (pause.kind, pause.question) == (
        "review",
        "guardrail 'hush' failed: is it safe?\n\nA secret",
    )
    await handle.respond(answer)
    result = await handle.wait_for_result(check=False)
    assert (result.text, result.rejected) == (text, not text)


@pytest.mark.both_loops
async def test_a_model_judges_the_prompt_and_the_answer(runtime, server, make_agent, sent):
    on_topic = LLMGuardrail(
        server.model.add([say({"passed": True})]), "Only ${HOME} matters", position="input"
    )
    rude = {"passed": False, "reason": "it is rude", "fixed": "Please wait"}
    polite = LLMGuardrail(server.model.add([say(rude)]), "Be polite", on_fail="fix")
    agent = make_agent(say("Wait!"), guardrails=[on_topic, polite])
    result = await runtime.run(agent, "Where is it?")
    assert (result.text, result.token_usage.total_tokens) == ("Please wait", 45)
    assert "Only ${HOME} matters" in sent(on_topic)[0].instructions
    assert [sent(each)[0].prompt for each in (on_topic, polite)] == ["Where is it?", "Wait!"]


@pytest.mark.both_loops
async def test_a_judge_that_gives_no_verdict_lets_nothing_through(
    runtime, server, make_agent, sent
):
    judge = LLMGuardrail(server.model.add([say("Looks fine")]), "Be polite", position="input")
    agent = make_agent(say("Hi"), guardrails=judge)
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, sent(agent)) == (Status.FAILED, [])
    assert result.reason.endswith("its model gave no verdict")


@pytest.mark.both_loops
async def test_a_judge_that_repeats_the_answer_does_not_give_it_out(runtime, server, make_agent):
    judge = LLMGuardrail(server.model.add([say("The pin is 7391")]), "No pins")
    agent = make_agent(say("The pin is 7391"), guardrails=judge)
    events = await collect(runtime.stream(agent, "go", check=False))
    assert events[-1].result.status is Status.FAILED
    assert b"pin is" not in msgspec.json.encode(events)


@pytest.mark.both_loops
@pytest.mark.parametrize("on_fail", ["raise", "fix", "human"])
async def test_a_teams_guardrail_checks_the_teams_answer(runtime, make_agent, make_team, on_fail):
    async def on_pause(handle, pause):
        assert pause.question.endswith("\n\nA secret")
        await handle.reject("No")

    member = make_agent(say("A secret"))
    check = RegexGuardrail("secret", on_fail=on_fail)
    team = make_team("router", member, router=lambda prompt: member, guardrails=check)
    result = await runtime.run(team, "go", check=False, on_pause=on_pause)
    assert result.text == ("A [removed]" if on_fail == "fix" else "")
    assert (result.ok, result.rejected) == (on_fail == "fix", on_fail == "human")


@pytest.mark.both_loops
async def test_a_members_refusal_is_reported_under_its_own_name(runtime, make_agent, sent, by_loop):
    first = make_agent(say("A secret"), guardrails=RegexGuardrail("secret", message="no"))
    second = make_agent(say("never"))
    result = await runtime.run(first >> second, "go", check=False)
    blamed = f"agent {first.name!r}" + by_loop(worker="", server=" ended FAILED")
    assert result.reason == f"{blamed}: guardrail 'regex' failed: no"
    assert (len(sent(first)), sent(second)) == (1, [])


async def test_a_run_that_a_guardrail_failed_cannot_be_retried(runtime, make_agent):
    handle = await runtime.start(make_agent(say("Hi"), guardrails=NO_SECRETS), "A secret")
    await handle.wait_for_result(check=False)
    with pytest.raises(UnsupportedError, match=r"would only fail again.*not that"):
        await handle.retry()


async def test_a_prompt_can_be_fixed(runtime, make_agent, sent):
    agent = make_agent(
        say("Hi"), guardrails=RegexGuardrail(r"\d+", position="input", on_fail="fix")
    )
    result = await runtime.run(agent, "My pin is 1234")
    assert sent(agent)[0].prompt == result.history[0].content == "My pin is [removed]"
