import asyncio

import anyio
import pytest

from agentkit_client import AgentRuntime, DefinitionError, RegexGuardrail, UnsupportedError
from agentkit_client.testing import call, fail, say
from tests.support.tools import Gate, approve, recorder

THREAD = "user-7/thread 'three'"


def echo(request):
    prompt = request.messages[-1][1]
    return fail("down") if prompt == "break" else say(f"re {prompt}")


def said(messages):
    return [each.content for each in messages]


async def test_any_process_goes_on_with_it(server, runtime, make_agent, sent):
    agent = make_agent(echo)
    await runtime.deploy(agent)
    await runtime.conversation(agent, THREAD).run("one")
    await runtime.conversation(agent, f"{THREAD} ").run("other")
    async with AgentRuntime(server.url) as other:
        chat = other.conversation(agent.name, THREAD)
        events = [event async for event in chat.stream("two")]
        assert said(await chat.history()) == ["one", "re one", "two", "re two"]
    assert sent(agent)[-1].messages == [("user", "one"), ("assistant", "re one"), ("user", "two")]
    assert events[-1].result.text == "re two"


async def test_turns_sent_at_once_are_all_kept(server, runtime, make_agent):
    agent = make_agent(echo)
    async with AgentRuntime(server.url) as other, anyio.create_task_group() as group:
        for prompt in "abc":
            group.start_soon(runtime.conversation(agent, THREAD).run, prompt)
        group.start_soon(other.conversation(agent, THREAD).run, "x")
    history = said(await runtime.conversation(agent, THREAD).history())
    assert history[1::2] == [f"re {prompt}" for prompt in history[::2]]
    assert ([each for each in history[::2] if each != "x"], len(history)) == (["a", "b", "c"], 8)


async def test_a_failed_or_cancelled_turn_stays_with_how_it_ended(runtime, make_agent, sent):
    gate = Gate()
    agent = make_agent(lambda each: gate.step(say("late")) if each.prompt == "wait" else echo(each))
    chat = runtime.conversation(agent, THREAD)
    await chat.run("one")
    assert not (await chat.run("break", check=False)).ok
    handle = await chat.start("wait")
    await gate.reached.wait()
    await handle.cancel()
    await chat.run("two")
    gate.open()
    failed, cancelled = (
        f"[This turn {how} before it was answered.]" for how in ("failed", "was cancelled")
    )
    before = ["one", "re one", "break", failed, "wait", cancelled, "two"]
    assert [text for _, text in sent(agent)[-1].messages] == before
    assert said(await chat.history()) == [*before, "re two"]


async def test_a_paused_turn_is_found_again(server, make_agent):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("Done"), tools=refund)
    async with AgentRuntime(server.url) as runtime:
        await (await runtime.conversation(agent, THREAD).start("Refund 1")).wait_until_waiting()
    async with AgentRuntime(server.url) as runtime:
        chat = runtime.conversation(agent, THREAD)
        handle = await chat.open_turn()
        assert said(await chat.history()) == ["Refund 1"]
        await handle.approve()
        await handle.wait_for_result()
        assert (await chat.open_turn(), calls) == (None, ["1"])


async def test_trimming_drops_whole_old_turns_and_loses_none(runtime, make_agent, sent):
    refund, _ = recorder()
    steps = call("refund", order_id="1"), say("x" * 200)
    agent = make_agent(*steps, tools=refund)
    chat = runtime.conversation(agent, THREAD, max_history_tokens=150)
    for prompt in ("one", "two", "three"):
        await chat.run(prompt)
    opening = sent(agent)[-2]
    assert [text for role, text in opening.messages if role == "user"] == ["two", "three"]
    assert [each.result for each in opening.calls] == ["done 1"]
    history = await chat.history()
    assert [each.content for each in history if each.role == "user"] == ["one", "two", "three"]
    assert sum(len(each.tool_calls) for each in history) == 3


async def test_what_a_conversation_decides_itself_is_refused(runtime, make_agent):
    with pytest.raises(DefinitionError, match="id must be some text"):
        runtime.conversation(make_agent(), " ")
    with pytest.raises(DefinitionError, match="takes no history"):
        await runtime.conversation(make_agent(), THREAD).run("go", history=[])


async def test_the_next_turn_knows_of_a_rejection(runtime, make_agent, sent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), tools=[refund])
    chat = runtime.conversation(agent, THREAD)
    for prompt in ("Refund it", "Why not?"):
        await chat.run(prompt, check=False, on_pause=lambda handle, _: handle.reject("Too old"))
    [shown] = sent(agent)[-1].calls
    assert (shown.arguments, "Too old" in shown.result) == ({"order_id": "1"}, True)


async def test_a_waiting_turn_holds_up_no_other_agent(runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    paused = runtime.conversation(make_agent(call("refund", order_id="1"), tools=[refund]), THREAD)
    await (await paused.start("Refund it")).wait_until_waiting()
    async with anyio.create_task_group() as group:
        group.start_soon(paused.start, "Any news?")
        await anyio.wait_all_tasks_blocked()
        assert (await runtime.conversation(make_agent(echo), THREAD).run("hi")).text == "re hi"
        group.cancel_scope.cancel()


async def test_one_long_result_does_not_wipe_the_history(runtime, make_agent, sent):
    def read() -> str:
        return "x" * 5000

    def answer(request):
        return call("read") if request.prompt == "read" and not request.tool_results else say("ok")

    agent = make_agent(answer, tools=[read])
    chat = runtime.conversation(agent, THREAD, max_history_tokens=1000)
    for prompt in ("I am Ada", "read", "Who am I?"):
        await chat.run(prompt)
    last = sent(agent)[-1]
    assert (last.messages[0], "too long" in last.calls[0].result) == (("user", "I am Ada"), True)
    assert [c.result for each in await chat.history() for c in each.tool_calls] == [read()]


async def test_a_refund_is_remembered_though_its_turn_failed(runtime, make_agent, sent):
    refund, calls = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="70"), fail(), say("Yes"), tools=[refund])
    chat = runtime.conversation(agent, THREAD)
    assert not (await chat.run("Refund 70", on_pause=approve, check=False)).ok
    await chat.run("Did I get my money?")

    last = sent(agent)[-1]
    assert (last.messages[0], calls) == (("user", "Refund 70"), ["70"])
    assert [(each.arguments, each.result) for each in last.calls] == [
        ({"order_id": "70"}, "done 70")
    ]
    assert [each.result for m in await chat.history() for each in m.tool_calls] == ["done 70"]


async def test_a_call_that_was_under_way_is_shown_as_unknown(runtime, make_agent, sent, gate):
    agent = make_agent(call("gate"), say("I cannot tell"), tools=[gate.tool])
    chat = runtime.conversation(agent, THREAD)
    handle = await chat.start("Go")
    await gate.reached.wait()
    await handle.cancel()
    await chat.run("Did it work?")
    assert "may or may not have taken effect" in sent(agent)[-1].calls[0].result


async def test_a_window_limits_one_request_and_no_later_one(runtime, make_agent, sent):
    agent = make_agent(say("ok"))
    chat = runtime.conversation(agent, THREAD, max_history_tokens=1000)
    await chat.run("I am Ada")
    await chat.run("x" * 50_000)
    await runtime.conversation(agent, THREAD, max_history_tokens=1).run("Hi")
    await chat.run("Who am I?")
    *_, narrow, last = sent(agent)
    assert (len(narrow.messages), last.messages[0]) == (1, ("user", "I am Ada"))
    assert "x" * 50_000 in said(await chat.history())


async def test_it_goes_on_with_a_model_whose_context_is_small(runtime, make_agent, sent):
    def small(request):
        return fail("maximum context length exceeded") if len(request.text) > 3500 else say("ok")

    agent = make_agent(small)
    chat = runtime.conversation(agent, THREAD)
    for number in range(6):
        assert (await chat.run(f"{number}" * 1000)).text == "ok"
    assert "4" * 1000 in sent(agent)[-1].text
    assert len(await chat.history()) == 12


async def test_a_message_that_is_sent_again_joins_its_turn(server, runtime, make_agent):
    agent = make_agent(echo)
    async with AgentRuntime(server.url) as other:
        chats = [each.conversation(agent, THREAD) for each in (runtime, other)]
        first, again = await asyncio.gather(*(c.run("one", idempotency_key="m1") for c in chats))
        await chats[0].run("two", idempotency_key="m2")
        late = await chats[1].start("one", idempotency_key="m1")
    assert first.execution_id == again.execution_id == late.execution_id
    assert (late.joined, said(await chats[0].history())[::2]) == (True, ["one", "two"])


CARDS = RegexGuardrail(r"\d{16}", position="input", on_fail="fix", replacement="[card]")


async def test_a_prompt_that_was_fixed_and_then_refused_stays_out(runtime, make_agent, sent):
    refusing = RegexGuardrail("forbidden", position="input", on_fail="raise", name="topics")
    chat = runtime.conversation(agent := make_agent(echo, guardrails=[CARDS, refusing]), THREAD)
    await chat.run(f"forbidden {'4' * 16}", check=False)
    await chat.run("Go on")
    assert "forbidden" not in sent(agent)[-1].text


async def test_a_members_fix_holds_in_later_turns(runtime, make_agent, make_team, sent):
    member = make_agent(echo, guardrails=[CARDS])
    chat = runtime.conversation(
        make_team("sequential", make_agent(echo, guardrails=[CARDS]), member), THREAD
    )
    await chat.run(f"Use {'4' * 16}")
    await chat.run("Go on")
    assert sent(member)[-1].messages[0] == ("user", "Use [card]")


@pytest.mark.parametrize(("calls", "length"), [(1, 9000), (40, 1)], ids=["large", "many"])
async def test_a_turns_calls_do_not_wipe_the_history(runtime, make_agent, sent, calls, length):
    saving = [call("refund", order_id="x" * length)] * calls
    agent = make_agent(say("Hi"), saving, say("Saved"), say("Ada"), tools=recorder()[0])
    chat = runtime.conversation(agent, THREAD, max_history_tokens=500)
    for prompt in ("I am Ada", "Save it", "Who am I?"):
        await chat.run(prompt)
    assert all(words in sent(agent)[-1].text for words in ("I am Ada", "Save it", "Saved"))


async def test_it_goes_on_after_a_message_that_was_too_long_for_the_model(runtime, make_agent):
    def small(request):
        return fail("maximum context length exceeded") if len(request.text) > 3500 else say("ok")

    chat = runtime.conversation(make_agent(small), THREAD)
    results = [await chat.run(each, check=False) for each in (*"abc", "x" * 9000, "d", "e")]
    assert [each.ok for each in results] == [True, True, True, False, True, True]


async def test_a_key_finds_its_turn_however_old_and_whatever_waits(runtime, make_agent):
    def model(request):
        is_due = request.messages[-1][1] == "pay" and not request.tool_results
        return call("refund", order_id="1") if is_due else say("ok")

    chat = runtime.conversation(make_agent(model, tools=recorder(approval_required=True)[0]), "a")
    first = await chat.run("Hello", idempotency_key="first")
    for number in range(11):
        await chat.run("More", idempotency_key=str(number))
    await (paused := await chat.start("pay")).wait_until_waiting()
    queued = asyncio.create_task(chat.run("Well?"))
    await chat.open_turn()

    again = await chat.start("Hello", idempotency_key="first")
    assert (again.joined, again.execution_id) == (True, first.execution_id)
    await paused.approve()
    await queued


async def test_only_the_latest_turn_can_be_retried(runtime, make_agent):
    chat = runtime.conversation(make_agent(echo), THREAD)
    await (failed := await chat.start("break")).wait_for_result(check=False)
    await chat.run("Go on")
    with pytest.raises(UnsupportedError, match="later turns have followed"):
        await failed.retry()


async def test_a_key_joins_no_turn_with_other_private_data(runtime, make_agent):
    chat = runtime.conversation(make_agent(echo), THREAD)
    await chat.run("Hi", idempotency_key="k", private={"tenant": "acme"})
    with pytest.raises(DefinitionError, match="other private data"):
        await chat.start("Hi", idempotency_key="k", private={"tenant": "globex"})
