"""What a guardrail refuses gets past it by no other way."""

import pytest

from agentkit_client import LLMGuardrail, RegexGuardrail, Status
from agentkit_client.testing import call, say
from tests.support.tools import recorder

CARD = "4111111111111111"
NO_CARDS = RegexGuardrail(r"\d{16}", position="input")


@pytest.mark.file_only
@pytest.mark.parametrize("around", ["{}", "Here it is: {}", "Sure.\n```json\n{}\n```"])
async def test_json_within_prose_is_checked_and_fixed_as_data(runtime, make_agent, around):
    def answering(note, guardrail):
        reply = say(around.format(f'{{"note":"{note}"}}'))
        agent = make_agent(reply, guardrails=guardrail, output_type=dict[str, str])
        return runtime.run(agent, "go", check=False)

    refused = await answering(rf"Card:\n{CARD}", RegexGuardrail(r"\b\d{16}\b"))
    fixed = await answering("a@b.no", RegexGuardrail(r"\S+@\S+", on_fail="fix", replacement="x"))
    assert (refused.status, fixed.output) == (Status.FAILED, {"note": "x"})


@pytest.mark.file_only
async def test_one_match_that_is_fixed_lets_no_other_through(runtime, make_agent):
    fixing = RegexGuardrail([r'"password":\s*"[^"]+"', r"\w+@\w+"], on_fail="fix")
    agent = make_agent(say({"password": "hunter2", "mail": "a@b"}), guardrails=fixing)
    assert (await runtime.run(agent, "go", check=False)).status is Status.FAILED


@pytest.mark.file_only
async def test_a_refused_prompt_is_not_in_the_results_messages(runtime, make_agent):
    result = await runtime.run(make_agent(guardrails=NO_CARDS), CARD, check=False)
    assert [CARD in each.content for each in (*result.messages, *result.history)] == [False] * 2


async def test_a_member_is_shown_only_the_prompts_that_it_has_checked(
    runtime, make_agent, make_team, sent
):
    billing, outside = make_agent(lambda _: say("Paid")), make_agent(lambda _: say("Hi"))
    outside = outside.replace(guardrails=NO_CARDS)

    def route(prompt):
        return billing.name if "Pay" in prompt else outside.name

    chat = runtime.conversation(make_team("router", billing, outside, router=route), "one")
    for prompt in ("I am Ada", f"Pay with {CARD}", "Thanks", "Pay again"):
        await chat.run(prompt)
    assert [each in sent(outside)[-1].text for each in ("Ada", CARD)] == [True, False]
    assert CARD in sent(billing)[-1].text


@pytest.mark.file_only
async def test_a_fix_shows_a_second_opinion_no_earlier_answer(runtime, make_agent, make_team, sent):
    second = make_agent(say("Second"), include_contents="none")
    fixing = RegexGuardrail(r"\d{16}", position="input", on_fail="fix", replacement="[card]")
    inner = make_team("sequential", second, make_agent(say("Third")), guardrails=fixing)
    await runtime.run(make_team("sequential", make_agent(say("First")), inner), f"Use {CARD}")
    assert sent(second)[0].prompt == "Use [card]"


@pytest.mark.file_only
async def test_a_suspended_run_asks_no_judge(server, runtime, make_agent, sent, gate):
    judge = LLMGuardrail(server.model.add([say({"passed": True})]), "Be polite")
    handle = await runtime.start(make_agent(gate.step(say("Hi")), guardrails=judge), "go")
    await gate.reached.wait()
    await handle.suspend()
    gate.open()
    other = make_agent(*[call("refund", order_id="1")] * 5, say("Done"), tools=recorder()[0])
    await runtime.run(other, "go")  # which takes far longer than the judge would
    assert sent(judge) == []
    await handle.resume()
    assert (await handle.wait_for_result()).text == "Hi"


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("pattern", "said", "text"),
    [
        (r"(?<=Bearer )\S+", "Use Bearer abc", "Use Bearer [no key]"),
        (r"(?<=Bearer )\w+", '{"auth":"Bearer abc"}', '{"auth":"Bearer [no key]"}'),
        ("key", 'Tags: [ "key", 1.50 ]', 'Tags: [ "[no key]", 1.50 ]'),
        (r"^\s*$", 'Begin with [""]', 'Begin with [""]'),
    ],
)
async def test_a_fix_changes_each_match_once_and_no_more(runtime, make_agent, pattern, said, text):
    fixing = RegexGuardrail(pattern, on_fail="fix", replacement="[no key]")
    assert (await runtime.run(make_agent(say(said), guardrails=fixing), "go")).text == text
